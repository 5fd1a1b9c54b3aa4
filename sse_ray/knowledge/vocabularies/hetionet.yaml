types:
  Compound: [compound, drug, medication, medicine, agent, treatment, therapy, molecule, pharmaceutical, therapeutic, med, chemical,
    drug or compound, drug and compound, compound or drug]
  Disease: [disease, disorder, condition, illness, syndrome, medical condition, disease or condition,
    disease or disorder, disease and condition]
  Gene: [gene, protein, gene/protein, gene or protein, gene and protein, molecule, gene product]
  Side Effect: &effects [side effect, adverse effect, adverse reaction, adverse event, adverse drug reaction, unwanted effect,
    undesirable effect, adverse drug event, adr]
  Symptom: [symptom, sign, phenotype, sign and symptom, sign or symptom, clinical feature, manifestation]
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
    forward: [treats, is indicated for, is used for, is prescribed for, is approved for, is given for, is taken for,
      is recommended for, is licensed for, is administered for, helps with, helps, works against, works for, manages,
      is effective against, is effective for, is effective in, treatment of, management of, is indicated in]
    backward: [is treated by, is treatable with]
    heads: [treatment, therapy, treatment option, remedy]
    tails: [indication, use, therapeutic use]
  CpD:
    head: Compound
    forward: [palliates, relieves, eases, alleviates, relieves the symptoms of, eases the symptoms of,
      alleviates the symptoms of, gives symptomatic relief in, is palliative for, is used palliatively for]
    backward: [is palliated by]
    heads: [palliative, palliative drug, palliative compound, palliative treatment, symptomatic treatment]
  CbG:
    head: Compound
    default: true
    forward: [binds, binds to, targets, hits, interacts with, acts on, is associated with]
    backward: [is bound by]
    heads: [binder, ligand]
    tails: [target, drug target, molecular target, protein target, gene target, target gene, target protein,
      binding target, binding partner]
  CcSE:
    head: Compound
    forward: [causes, induces, leads to, produces, triggers, results in, provokes, carries a risk of,
      is associated with]
    backward: [is caused by, results from]
    tails: *effects
  CuG: {head: Compound, forward: &up [upregulates, up-regulates], backward: &upped [is upregulated by, is upregulated in]}
  CdG: {head: Compound, forward: &down [downregulates, down-regulates], backward: &downed [is downregulated by, is downregulated in]}
  CrC: &resembles {symmetric: true, forward: [resembles, is similar to], backward: [resembles]}
  DrD: *resembles
  DaG:
    head: Disease
    default: true
    forward: [is associated with, involves]
    backward: [is associated with, is implicated in, plays a role in, causes, underlies, contributes to, is responsible for,
      is behind]
    tails: [genetic cause, genetic basis, disease gene]
  DuG: {head: Disease, forward: *up, backward: *upped}
  DdG: {head: Disease, forward: *down, backward: *downed}
  DpS:
    head: Disease
    default: true
    forward: [presents with, causes, shows, presents, presents as, features, exhibits, manifests with, manifests as, produces,
      leads to, results in, involves, includes, comes with, is associated with, is characterised by,
      is characterized by, is marked by, is accompanied by]
    backward: [occurs in, is seen in, occurs with, appears in, is found in, is observed in, is present in, accompanies]
    tails: [symptom, sign]
  DlA: {head: Disease, default: true, forward: [localizes to, localises to, affects], backward: [is affected by]}
  AeG: {head: Anatomy, default: true, forward: [expresses], backward: [is expressed in]}
  AuG: {head: Anatomy, forward: *up, backward: *upped}
  AdG: {head: Anatomy, forward: *down, backward: *downed}
  GiG: {symmetric: true, forward: [interacts with], backward: [interacts with], tails: [interactor]}
  GcG: {symmetric: true, forward: [covaries with], backward: [covaries with]}
  Gr>G: {symmetric: false, forward: [regulates], backward: [is regulated by], heads: [regulator]}
  GpBP: &participates
    head: Gene
    default: true
    forward: [participates in, takes part in, is involved in]
    backward: [involves]
  GpCC: *participates
  GpMF: *participates
  GpPW: *participates
  PCiC: {head: Pharmacologic Class, default: true, forward: [includes], backward: [belongs to]}
