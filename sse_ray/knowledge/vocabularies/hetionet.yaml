types:
  Compound: [compound, drug, medication, medicine, agent]
  Disease: [disease, disorder, condition, illness]
  Gene: [gene, protein, gene/protein, gene or protein]
  Side Effect: [side effect, adverse effect, adverse reaction, adverse event]
  Symptom: [symptom, sign, phenotype, sign and symptom]
  Anatomy: [tissue, anatomy, organ]
  Pathway: [pathway]
  Biological Process: [biological process, process]
  Molecular Function: [molecular function, function]
  Cellular Component: [cellular component, component]
  Pharmacologic Class: [pharmacologic class, drug class, class]
relations:
  CtD:
    head: Compound
    default: true
    forward: [treats, is indicated for, is used for, is prescribed for, is approved for, is given for, is taken for, treatment of]
    backward: [is treated by]
    heads: [treatment, therapy, treatment option, remedy]
    tails: [indication]
  CpD: {head: Compound, forward: [palliates, relieves, eases], backward: [is palliated by]}
  CbG:
    head: Compound
    default: true
    forward: [binds, targets, interacts with, acts on, is associated with, is related to]
    backward: [is bound by]
    tails: [target, drug target]
  CcSE: {head: Compound, forward: [causes, induces, leads to], backward: [is caused by]}
  CuG: {head: Compound, forward: &up [upregulates, up-regulates], backward: &upped [is upregulated by]}
  CdG: {head: Compound, forward: &down [downregulates, down-regulates], backward: &downed [is downregulated by]}
  CrC: &resembles {symmetric: true, forward: [resembles, is similar to], backward: [resembles]}
  DrD: *resembles
  DaG:
    head: Disease
    default: true
    forward: [is associated with, is related to, is linked to, involves]
    backward: [is associated with, is implicated in, plays a role in]
  DuG: {head: Disease, forward: *up, backward: *upped}
  DdG: {head: Disease, forward: *down, backward: *downed}
  DpS: {head: Disease, forward: [presents with, causes, shows], backward: [occurs in, is seen in]}
  DlA: {head: Disease, forward: [localizes to, localises to, affects], backward: [is affected by]}
  AeG: {head: Anatomy, default: true, forward: [expresses], backward: [is expressed in]}
  AuG: {head: Anatomy, forward: *up, backward: *upped}
  AdG: {head: Anatomy, forward: *down, backward: *downed}
  GiG: {symmetric: true, forward: [interacts with], backward: [interacts with], tails: [interactor]}
  GcG: {symmetric: true, forward: [covaries with], backward: [covaries with]}
  Gr>G: {symmetric: false, forward: [regulates], backward: [is regulated by], heads: [regulator]}
  GpBP: &participates {head: Gene, forward: [participates in, takes part in, is involved in], backward: [involves]}
  GpCC: *participates
  GpMF: *participates
  GpPW: *participates
  PCiC: {head: Pharmacologic Class, forward: [includes], backward: [belongs to]}
