# The Biolink Model's categories and predicates, as KGX files use them. A relation that has no prefix, such as
# HAS_PHENOTYPE, takes these words too. A predicate that is not listed is known by its own name.
types:
  ChemicalEntity: &chemicals [drug, chemical, compound, chemical entity, small molecule, medication, medicine, agent,
    treatment, therapy, molecule, pharmaceutical, therapeutic, med, drug or compound, compound or drug]
  SmallMolecule: *chemicals
  MolecularEntity: *chemicals
  ChemicalSubstance: *chemicals
  PhenotypicFeature: [phenotype, phenotypic feature, symptom, sign, feature, clinical feature, sign and symptom,
    sign or symptom, finding, manifestation, clinical manifestation, abnormality]
  AnatomicalEntity: &anatomy [tissue, anatomical entity, anatomical structure, organ, anatomy]
  GrossAnatomicalStructure: *anatomy
  MolecularActivity: [molecular function, molecular activity, function]
  SequenceVariant: [sequence variant, variant]
  OrganismTaxon: [organism, species, organism taxon]
relations:
  biolink:treats:
    default: true
    forward: [treats, is indicated for, is used for, is prescribed for, is approved for, is given for, is taken for,
      is recommended for, helps with, works against, works for, manages, is effective against, is effective for,
      treatment of, management of, is indicated in]
    backward: [is treated by, is treatable with]
    heads: [treatment, therapy, treatment option, remedy]
    tails: [indication, use, therapeutic use]
  # Monarch has no firmer predicate. Where a graph has `treats` too, the plain words go to that one.
  biolink:treats_or_applied_or_studied_to_treat:
    default: true
    yields_to: biolink:treats
    forward: [is used or studied for, is studied for, is investigated for, treats, is used for, treatment of]
    backward: [is studied with, is treated by]
    heads: [candidate treatment, treatment, therapy]
  biolink:applied_to_treat: {forward: [is applied for], backward: [is treated in practice by]}
  biolink:in_clinical_trials_for: {forward: [is trialled for, is in clinical trials for, is in trials for], backward: [has trials of]}
  biolink:ameliorates_condition: {forward: [ameliorates, relieves, alleviates, eases], backward: [is ameliorated by]}
  biolink:preventative_for_condition: {forward: [prevents, protects against], backward: [is prevented by]}
  biolink:exacerbates_condition: {forward: [exacerbates, worsens], backward: [is exacerbated by]}
  biolink:contraindicated_in: &contraindicated
    forward: [is contraindicated in, is avoided in, must not be used in, must not be given in, must not be taken in]
    backward: [is a contraindication of, is a contraindication to, contraindicates]
    heads: [contraindication]
    tails: [contraindication]
  biolink:contraindicated_for: *contraindicated
  biolink:has_side_effect:
    forward: [has the side effect]
    backward: [is a side effect of]
    tails: [side effect, adverse effect, adverse reaction]
  biolink:has_adverse_event:
    yields_to: biolink:has_side_effect
    forward: [has the adverse event]
    backward: [is an adverse event of]
    tails: [adverse event, side effect, adverse effect, adverse reaction]
  biolink:has_phenotype:
    default: true
    forward: [presents with, has the phenotype, presents, shows, features, exhibits, manifests with, comes with,
      is characterised by, is characterized by, is associated with]
    backward: [occurs in, is seen in, appears in, is found in, is observed in, is present in, accompanies]
    tails: [phenotype, symptom, sign, feature, clinical feature]
  biolink:causes:
    forward: [causes, underlies, leads to, results in, is responsible for, gives rise to, induces]
    backward: [is caused by, results from, is due to]
    heads: [cause, causal gene, causative gene]
  biolink:caused_by: {forward: [is caused by, results from, is due to], backward: [causes, leads to], tails: [cause]}
  biolink:contributes_to: {forward: [contributes to, plays a role in], backward: [has a contribution from]}
  biolink:gene_associated_with_condition:
    default: true
    forward: [is associated with, is implicated in]
    backward: [is associated with, involves]
  biolink:condition_associated_with_gene:
    default: true
    forward: [is associated with, involves]
    backward: [is associated with, is implicated in]
  biolink:genetically_associated_with:
    symmetric: true
    forward: &genetic [is genetically associated with, is genetically linked to]
    backward: *genetic
  biolink:associated_with: {symmetric: true, forward: [is associated with], backward: [is associated with]}
  biolink:related_to:
    symmetric: true
    forward: &related [has some relation to, is related to]
    backward: *related
  biolink:correlated_with: {symmetric: true, forward: &correlated [correlates with, is correlated with], backward: *correlated}
  biolink:biomarker_for: {forward: [is a biomarker for], backward: [has the biomarker], heads: [biomarker, marker]}
  biolink:interacts_with:
    symmetric: true
    forward: [interacts with]
    backward: [interacts with]
    tails: [interactor, interaction partner]
  biolink:physically_interacts_with:
    symmetric: true
    yields_to: biolink:interacts_with
    forward: &physical [physically interacts with, interacts with]
    backward: *physical
  biolink:directly_physically_interacts_with:
    symmetric: true
    forward: &binds [binds, binds to, directly interacts with, directly physically interacts with]
    backward: *binds
    tails: [binding partner]
  biolink:affects:
    forward: [affects, acts on, targets]
    backward: [is affected by]
    tails: [target]
    subtypes:
      decreases: {forward: [decreases, inhibits], backward: [is decreased by], heads: [inhibitor]}
      decreases activity of: {forward: [decreases the activity of, decreases, inhibits], backward: [has its activity decreased by], heads: [inhibitor]}
      decreases activity or abundance of: {forward: [decreases the activity or abundance of, decreases, inhibits],
        backward: [has its activity or abundance decreased by], heads: [inhibitor]}
      decreases expression of: {forward: [decreases the expression of, downregulates], backward: [is downregulated by]}
      increases: {forward: [increases, activates], backward: [is increased by], heads: [activator]}
      increases activity of: {forward: [increases the activity of, increases, activates], backward: [has its activity increased by], heads: [activator]}
      increases activity or abundance of: {forward: [increases the activity or abundance of, increases, activates],
        backward: [has its activity or abundance increased by], heads: [activator]}
      increases expression of: {forward: [increases the expression of, upregulates], backward: [is upregulated by]}
  biolink:regulates:
    forward: [regulates]
    backward: [is regulated by]
    heads: [regulator]
    subtypes:
      upregulates: {forward: [upregulates, up-regulates], backward: [is upregulated by]}
      downregulates: {forward: [downregulates, down-regulates], backward: [is downregulated by]}
  biolink:expressed_in: {default: true, forward: [is expressed in], backward: [expresses]}
  biolink:participates_in: {default: true, forward: [participates in, takes part in, is involved in], backward: [involves]}
  biolink:actively_involved_in: {default: true, forward: [is actively involved in, is involved in], backward: [involves]}
  biolink:has_participant: {forward: [has the participant], backward: [participates in, takes part in], tails: [participant]}
  biolink:enables: {default: true, forward: [enables], backward: [is enabled by]}
  biolink:located_in: {forward: [is located in, is found in], backward: [is the location of], tails: [location]}
  biolink:disease_has_location: {default: true, forward: [is located in, localizes to], backward: [is the site of], tails: [location, site]}
  biolink:part_of: {forward: [is part of], backward: [has the part], heads: [part]}
  biolink:has_part: {forward: [has the part], backward: [is part of], tails: [part]}
  biolink:model_of: {forward: [is a model of, models], backward: [is modelled by], heads: [model]}
  biolink:orthologous_to: {symmetric: true, forward: [is orthologous to], backward: [is orthologous to], tails: [ortholog, orthologue]}
  biolink:homologous_to: {symmetric: true, forward: [is homologous to], backward: [is homologous to], tails: [homolog, homologue]}
  biolink:paralogous_to: {symmetric: true, forward: [is paralogous to], backward: [is paralogous to], tails: [paralog, paralogue]}
  biolink:chemically_similar_to: {symmetric: true, forward: [is chemically similar to], backward: [is chemically similar to]}
  biolink:close_match: {symmetric: true, forward: [is a close match of], backward: [is a close match of]}
  biolink:exact_match: {symmetric: true, forward: [is an exact match of], backward: [is an exact match of]}
  biolink:same_as: {symmetric: true, forward: [is the same as], backward: [is the same as]}
  biolink:overlaps: {symmetric: true, forward: [overlaps], backward: [overlaps]}
  biolink:similar_to: {symmetric: true, forward: &similar [is similar to, resembles], backward: *similar}
  biolink:subclass_of: &child_first
    parent: tail
    symmetric: false
    forward: [is a subclass of, is a child of]
    backward: [is a superclass of, is a parent of]
    heads: [subtype, subclass, child]
    tails: [parent, superclass]
  biolink:superclass_of: &parent_first
    parent: head
    symmetric: false
    forward: [is a superclass of, is a parent of]
    backward: [is a subclass of, is a child of]
    heads: [parent, superclass]
    tails: [subtype, subclass, child]
  # Not Biolink's, but what other graphs call the same two.
  biolink:is_a: *child_first
  biolink:isa: *child_first
  biolink:subtype_of: *child_first
  biolink:is_subtype_of: *child_first
  biolink:child_of: *child_first
  biolink:has_subtype: *parent_first
  biolink:parent_of: *parent_first
  # Not Biolink's either.
  biolink:metabolized_by:
    forward: [is metabolized by, is metabolised by, is broken down by]
    backward: [metabolizes, metabolism of]
    heads: [substrate]
  biolink:metabolised_by:
    forward: [is metabolised by, is metabolized by, is broken down by]
    backward: [metabolises, metabolism of]
    heads: [substrate]
