# DRKG names one relation once for each source. Here those that mean the same are the subtypes of one relation, so a
# question finds them all and the evidence names the source. GNBR's edges were mined from text.
types:
  Atc: [atc class, atc code]
  Tax: [organism, species, taxon]
relations:
  drkg:treats:
    head: Compound
    default: true
    forward: [treats, is indicated for, is used for, is prescribed for, is given for, helps with, works against, manages,
      is effective against, treatment of]
    backward: [is treated by]
    heads: [treatment, therapy, remedy]
    tails: [indication, use]
    subtypes: {"DRUGBANK::treats::Compound:Disease": {}, "Hetionet::CtD::Compound:Disease": {}, "GNBR::T::Compound:Disease": {}}
  drkg:palliates:
    head: Compound
    forward: [palliates, relieves, alleviates, eases]
    backward: [is palliated by]
    subtypes: {"Hetionet::CpD::Compound:Disease": {}, "GNBR::Pa::Compound:Disease": {}}
  drkg:prevents: {head: Compound, forward: [prevents], backward: [is prevented by], subtypes: {"GNBR::Pr::Compound:Disease": {}}}
  drkg:inhibits_growth:
    head: Compound
    forward: [inhibits cell growth in]
    backward: [has its cell growth inhibited by]
    subtypes: {"GNBR::C::Compound:Disease": {}}
  drkg:side_effect:
    head: Compound
    forward: [causes, has the side effect, induces, leads to]
    backward: [is caused by, is a side effect of]
    tails: [side effect, adverse effect, adverse reaction, adverse event]
    subtypes: {"Hetionet::CcSE::Compound:Side Effect": {}, "GNBR::Sa::Compound:Disease": {}}
  drkg:pathogenesis:
    head: Compound
    forward: [plays a role in]
    backward: [involves]
    subtypes: {"GNBR::J::Compound:Disease": {}}
  drkg:biomarker:
    head: Compound
    forward: [is a biomarker for]
    backward: [has the biomarker]
    heads: [biomarker]
    subtypes: {"GNBR::Mp::Compound:Disease": {}}
  drkg:targets:
    head: Compound
    default: true
    forward: [targets, binds, binds to, acts on, interacts with, is associated with]
    backward: [is targeted by]
    heads: [ligand]
    tails: [target, drug target, molecular target]
    subtypes:
      "DRUGBANK::target::Compound:Gene": {}
      "Hetionet::CbG::Compound:Gene": {}
      "GNBR::B::Compound:Gene": {}
      "bioarx::DrugHumGen:Compound:Gene": {}
      "bioarx::DrugVirGen:Compound:Gene": {}
      "INTACT::ASSOCIATION::Compound:Gene": {}
      "INTACT::DIRECT INTERACTION::Compound:Gene": {}
      "INTACT::PHYSICAL ASSOCIATION::Compound:Gene": {}
      "DGIDB::BINDER::Gene:Compound": {}
      "DGIDB::ANTIBODY::Gene:Compound": {}
      "DGIDB::OTHER::Gene:Compound": {}
      "GNBR::N::Compound:Gene": &inhibits {forward: [inhibits], backward: [is inhibited by], heads: [inhibitor]}
      "DGIDB::INHIBITOR::Gene:Compound": *inhibits
      "GNBR::A-::Compound:Gene": &blocks {forward: [blocks, antagonises, antagonizes], backward: [is blocked by], heads: [antagonist, blocker]}
      "DGIDB::ANTAGONIST::Gene:Compound": *blocks
      "DGIDB::BLOCKER::Gene:Compound": *blocks
      "DGIDB::CHANNEL BLOCKER::Gene:Compound": *blocks
      "GNBR::A+::Compound:Gene": &activates {forward: [activates], backward: [is activated by], heads: [agonist, activator]}
      "DGIDB::AGONIST::Gene:Compound": *activates
      "DGIDB::PARTIAL AGONIST::Gene:Compound": *activates
      "DGIDB::ACTIVATOR::Gene:Compound": *activates
      "DGIDB::MODULATOR::Gene:Compound": &modulates {forward: [modulates], backward: [is modulated by], heads: [modulator]}
      "DGIDB::ALLOSTERIC MODULATOR::Gene:Compound": *modulates
      "DGIDB::POSITIVE ALLOSTERIC MODULATOR::Gene:Compound": *modulates
  drkg:metabolised_by:
    head: Compound
    forward: [is metabolised by, is metabolized by]
    backward: [metabolises, metabolizes]
    heads: [substrate]
    tails: [enzyme]
    subtypes: {"DRUGBANK::enzyme::Compound:Gene": {}, "GNBR::K::Compound:Gene": {}, "GNBR::Z::Compound:Gene": {}}
  drkg:transported_by:
    head: Compound
    forward: [is transported by, is carried by]
    backward: [transports, carries]
    tails: [transporter, carrier]
    subtypes: {"DRUGBANK::carrier::Compound:Gene": {}, "GNBR::O::Compound:Gene": {}}
  drkg:upregulates:
    head: Compound
    forward: &up [upregulates, up-regulates, increases the expression of]
    backward: &upped [is upregulated by, is upregulated in]
    subtypes: {"Hetionet::CuG::Compound:Gene": {}, "GNBR::E+::Compound:Gene": {}}
  drkg:downregulates:
    head: Compound
    forward: &down [downregulates, down-regulates, decreases the expression of]
    backward: &downed [is downregulated by, is downregulated in]
    subtypes: {"Hetionet::CdG::Compound:Gene": {}, "GNBR::E-::Compound:Gene": {}}
  drkg:affects_expression:
    head: Compound
    forward: [affects the expression of]
    backward: [has its expression affected by]
    subtypes: {"GNBR::E::Compound:Gene": {}}
  drkg:drug_interaction:
    symmetric: true
    forward: [interacts with]
    backward: [interacts with]
    tails: [interaction, drug interaction]
    subtypes: {"DRUGBANK::ddi-interactor-in::Compound:Compound": {}}
  drkg:resembles:
    symmetric: true
    forward: [resembles, is similar to]
    backward: [resembles]
    subtypes: {"Hetionet::CrC::Compound:Compound": {}, "Hetionet::DrD::Disease:Disease": {}}
  drkg:class:
    head: Compound
    default: true
    forward: [belongs to]
    backward: [includes]
    subtypes: {"DRUGBANK::x-atc::Compound:Atc": {}, "Hetionet::PCiC::Pharmacologic Class:Compound": {}}
  drkg:associated_with:
    head: Gene
    default: true
    forward: [is associated with, is implicated in, plays a role in]
    backward: [is associated with, involves]
    subtypes:
      "Hetionet::DaG::Disease:Gene": {}
      "GNBR::J::Gene:Disease": {}
      "GNBR::L::Gene:Disease": {}
      "GNBR::Ud::Gene:Disease": {}
      "GNBR::Te::Gene:Disease": {}
      "GNBR::D::Gene:Disease": {}
      "bioarx::Covid2_acc_host_gene::Disease:Gene": {}
      "bioarx::Coronavirus_ass_host_gene::Disease:Gene": {}
      "GNBR::U::Gene:Disease": {forward: [causes, underlies], backward: [is caused by], heads: [causal gene]}
      "GNBR::G::Gene:Disease": {forward: [promotes], backward: [is promoted by]}
      "GNBR::Y::Gene:Disease": {forward: [alters the risk of], backward: [has its risk altered by]}
      "GNBR::Md::Gene:Disease": {forward: [is a biomarker for], backward: [has the biomarker], heads: [biomarker]}
  drkg:disease_upregulates:
    head: Disease
    forward: *up
    backward: *upped
    subtypes: {"Hetionet::DuG::Disease:Gene": {}, "GNBR::X::Gene:Disease": {}}
  drkg:disease_downregulates: {head: Disease, forward: *down, backward: *downed, subtypes: {"Hetionet::DdG::Disease:Gene": {}}}
  drkg:presents:
    head: Disease
    default: true
    forward: [presents with, causes, shows, is associated with]
    backward: [occurs in, is seen in]
    tails: [symptom, sign]
    subtypes: {"Hetionet::DpS::Disease:Symptom": {}}
  drkg:localizes:
    head: Disease
    default: true
    forward: [localizes to, localises to, affects]
    backward: [is affected by]
    subtypes: {"Hetionet::DlA::Disease:Anatomy": {}}
  drkg:expresses: {head: Anatomy, default: true, forward: [expresses], backward: [is expressed in], subtypes: {"Hetionet::AeG::Anatomy:Gene": {}}}
  drkg:anatomy_upregulates: {head: Anatomy, forward: *up, backward: *upped, subtypes: {"Hetionet::AuG::Anatomy:Gene": {}}}
  drkg:anatomy_downregulates: {head: Anatomy, forward: *down, backward: *downed, subtypes: {"Hetionet::AdG::Anatomy:Gene": {}}}
  drkg:participates:
    head: Gene
    default: true
    forward: [participates in, takes part in, is involved in]
    backward: [involves]
    subtypes:
      "Hetionet::GpBP::Gene:Biological Process": {}
      "Hetionet::GpCC::Gene:Cellular Component": {}
      "Hetionet::GpMF::Gene:Molecular Function": {}
      "Hetionet::GpPW::Gene:Pathway": {}
  drkg:organism: {head: Gene, default: true, forward: [belongs to], backward: [includes], subtypes: {"GNBR::in_tax::Gene:Tax": {}}}
  drkg:covaries: {symmetric: true, forward: [covaries with], backward: [covaries with], subtypes: {"Hetionet::GcG::Gene:Gene": {}}}
  drkg:regulates:
    forward: [regulates]
    backward: [is regulated by]
    heads: [regulator]
    subtypes:
      "Hetionet::Gr>G::Gene:Gene": {}
      "GNBR::Rg::Gene:Gene": {}
      "GNBR::E::Gene:Gene": {}
      "GNBR::E+::Gene:Gene": {}
      "GNBR::V+::Gene:Gene": {}
      "GNBR::W::Gene:Gene": {}
  # STRING's and IntAct's actions do not say here which gene acts on which.
  drkg:gene_interaction:
    symmetric: true
    forward: [interacts with]
    backward: [interacts with]
    tails: [interactor, interaction partner]
    subtypes:
      "Hetionet::GiG::Gene:Gene": {}
      "bioarx::HumGenHumGen:Gene:Gene": {}
      "bioarx::VirGenHumGen:Gene:Gene": {}
      "GNBR::B::Gene:Gene": &binds {forward: [binds, binds to], backward: [binds]}
      "STRING::BINDING::Gene:Gene": *binds
      "GNBR::H::Gene:Gene": {}
      "GNBR::I::Gene:Gene": {}
      "GNBR::Q::Gene:Gene": {}
      "STRING::ACTIVATION::Gene:Gene": {}
      "STRING::CATALYSIS::Gene:Gene": {}
      "STRING::EXPRESSION::Gene:Gene": {}
      "STRING::INHIBITION::Gene:Gene": {}
      "STRING::OTHER::Gene:Gene": {}
      "STRING::PTMOD::Gene:Gene": {}
      "STRING::REACTION::Gene:Gene": {}
      "INTACT::ADP RIBOSYLATION REACTION::Gene:Gene": {}
      "INTACT::ASSOCIATION::Gene:Gene": {}
      "INTACT::CLEAVAGE REACTION::Gene:Gene": {}
      "INTACT::COLOCALIZATION::Gene:Gene": {}
      "INTACT::DEPHOSPHORYLATION REACTION::Gene:Gene": {}
      "INTACT::DIRECT INTERACTION::Gene:Gene": {}
      "INTACT::PHOSPHORYLATION REACTION::Gene:Gene": {}
      "INTACT::PHYSICAL ASSOCIATION::Gene:Gene": {}
      "INTACT::PROTEIN CLEAVAGE::Gene:Gene": {}
      "INTACT::UBIQUITINATION REACTION::Gene:Gene": {}
