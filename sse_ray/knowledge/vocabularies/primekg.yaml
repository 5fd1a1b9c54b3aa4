types:
  drug: [drug, compound, medication, medicine, agent, treatment, therapy, molecule, pharmaceutical, therapeutic, med, chemical,
    drug or compound, drug and compound, compound or drug]
  disease: [disease, disorder, condition, illness, syndrome, medical condition, disease or condition,
    disease or disorder, disease and condition]
  gene/protein: [gene/protein, gene, protein, gene or protein, gene and protein, protein or gene, molecule, gene product]
  effect/phenotype: [effect/phenotype, phenotype, symptom, sign, effect, clinical feature, sign and symptom,
    sign or symptom, feature, manifestation, clinical manifestation, clinical sign]
  anatomy: [tissue, anatomy, organ]
  pathway: [pathway]
  exposure: [exposure]
  biological_process: [biological process, process]
  molecular_function: [molecular function, function]
  cellular_component: [cellular component, component]
relations:
  indication:
    head: drug
    default: true
    forward: [treats, is indicated for, is used for, is prescribed for, is approved for, is given for, is taken for,
      is recommended for, is licensed for, is administered for, helps with, helps, works against, works for, manages,
      is effective against, is effective for, is effective in, treatment of, management of, is indicated in]
    backward: [is treated by, is treatable with]
    heads: [treatment, therapy, treatment option, remedy]
    tails: [indication, use, approved indication, approved use, therapeutic use]
  contraindication:
    head: drug
    forward: [is contraindicated in, is contra-indicated in, is contraindicated for use in, is avoided in,
      must not be used in, must not be given in, must not be taken in, must not be prescribed in]
    backward: [is a contraindication of, is a contraindication to, contraindicates]
    heads: [contraindication]
    tails: [contraindication]
  off-label use:
    head: drug
    narrows: indication
    forward: [is used off-label for, is prescribed off-label for, is given off-label for, is used off-label to treat,
      is prescribed off-label to treat, off-label, is off-label for]
    backward: [is treated off-label by]
    heads: [off-label drug, off-label medication, off-label treatment, off-label therapy, off-label option]
    tails: [off-label use, off-label indication]
  drug_protein:
    head: drug
    forward: [is associated with, interacts with, binds, binds to]
    backward: [is associated with, interacts with]
    subtypes:
      target:
        forward: [targets, acts on, hits, works on, acts at, is targeted at, is directed against]
        backward: [is targeted by]
        tails: [target, drug target, molecular target, protein target, gene target, target protein, target gene]
      enzyme:
        forward: [is metabolised by, is metabolized by, is broken down by]
        backward: [metabolises, metabolism of]
        heads: [substrate]
        tails: [enzyme, metabolising enzyme, metabolizing enzyme, metabolic enzyme]
      transporter:
        forward: [is transported by]
        backward: [transports, transport of]
        heads: [substrate]
        tails: [transporter, transporter protein, transport protein, drug transporter]
      carrier: {forward: [is carried by], backward: [carries], tails: [carrier, carrier protein]}
  drug_effect:
    head: drug
    forward: [has the side effect, causes, induces, leads to, produces, triggers, results in, is associated with]
    backward: [is a side effect of]
    tails: [side effect, adverse effect, adverse reaction, adverse event, adverse drug reaction, unwanted effect,
      undesirable effect, adverse drug event, adr]
  drug_drug:
    symmetric: true
    forward: [interacts with]
    backward: [interacts with]
    tails: [interaction, drug interaction]
  disease_protein:
    head: disease
    default: true
    forward: [is related to, involves]
    backward: [is associated with, is implicated in, plays a role in, causes, underlies, contributes to, is responsible for,
      is behind]
    tails: [genetic cause, genetic basis, disease gene]
  disease_phenotype_positive:
    head: disease
    default: true
    forward: [presents with, causes, shows, presents, features, exhibits, manifests with, manifests as, produces,
      leads to, results in, involves, includes, comes with, is associated with, is characterised by,
      is characterized by, is marked by, is accompanied by]
    backward: [occurs in, is seen in, occurs with, appears in, is found in, is observed in, is present in, accompanies]
    tails: [symptom, sign]
  disease_phenotype_negative:
    head: disease
    forward: [lacks]
    backward: [is absent in]
  phenotype_protein:
    head: effect/phenotype
    default: true
    forward: [is associated with, involves]
    backward: [is associated with, causes, contributes to]
  protein_protein:
    symmetric: true
    forward: [interacts with, binds, binds to]
    backward: [interacts with]
    tails: [interactor, interaction partner, interaction, binding partner]
  anatomy_protein_present:
    head: anatomy
    default: true
    forward: [expresses]
    backward: [is expressed in]
  anatomy_protein_absent:
    head: anatomy
    forward: [lacks]
    backward: [is absent in]
  pathway_protein: &membership
    default: true
    forward: &member [is associated with, involves, interacts with, participates in, takes part in]
    backward: *member
  bioprocess_protein: *membership
  molfunc_protein: *membership
  cellcomp_protein: *membership
  exposure_disease: &exposure
    head: exposure
    forward: [is linked to, interacts with]
    backward: [is linked to]
  exposure_protein: *exposure
  exposure_bioprocess: *exposure
  exposure_molfunc: *exposure
  exposure_cellcomp: *exposure
  disease_disease: &hierarchy
    parent: head
    symmetric: false
    forward: [is a parent of]
    backward: [is a child of]
    heads: [parent]
    tails: [child, subtype]
  phenotype_phenotype: *hierarchy
  anatomy_anatomy: # PrimeKG's build writes these child first.
    parent: tail
    symmetric: false
    forward: [is a child of]
    backward: [is a parent of]
    heads: [child, subtype]
    tails: [parent]
  pathway_pathway: *hierarchy
  exposure_exposure: {symmetric: true, forward: [is linked to], backward: [is linked to]} # A stressor and its marker.
  bioprocess_bioprocess: *hierarchy
  molfunc_molfunc: *hierarchy
  cellcomp_cellcomp: *hierarchy
