types:
  drug: [drug, medication, medicine, compound, agent]
  disease: [disease, disorder, condition, illness]
  gene/protein: [gene/protein, gene, protein, gene or protein, gene and protein]
  effect/phenotype: [effect/phenotype, phenotype, symptom, sign, effect, clinical feature, sign and symptom]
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
    forward: [treats, is indicated for, is used for, is prescribed for, is approved for, is given for, is taken for, take for, helps with, works against, is effective against, treatment of]
    backward: [is treated by]
    heads: [treatment, therapy, treatment option, remedy]
    tails: [indication]
  contraindication:
    head: drug
    forward: [is contraindicated in, contra-indicated, contraindicated for use, is avoided in, contraindication]
    backward: [is a contraindication of]
    tails: [contraindication]
  off-label use:
    head: drug
    narrows: indication
    forward: [is used off-label for, off-label]
    backward: [is treated off-label by]
    tails: [off-label use, off-label indication]
  drug_protein:
    head: drug
    forward: [is associated with, interacts with, binds]
    backward: [is associated with]
    subtypes:
      target: {forward: [targets, acts on], backward: [is targeted by], tails: [target, drug target, molecular target]}
      enzyme: {forward: [is metabolised by, is metabolized by], backward: [metabolises], heads: [substrate], tails: [enzyme]}
      transporter: {forward: [is transported by], backward: [transports], tails: [transporter]}
      carrier: {forward: [is carried by], backward: [carries], tails: [carrier]}
  drug_effect:
    head: drug
    forward: [has the side effect, causes, induces, leads to]
    backward: [is a side effect of]
    tails: [side effect, adverse effect, adverse reaction, adverse event, adverse drug reaction]
  drug_drug:
    symmetric: true
    forward: [interacts with, interaction]
    backward: [interacts with]
  disease_protein:
    head: disease
    forward: [is related to, involves]
    backward: [is associated with, is implicated in, plays a role in]
  disease_phenotype_positive:
    head: disease
    default: true
    forward: [presents with, causes, shows, is associated with, is related to, is linked to, is characterised by, is characterized by]
    backward: [occurs in, is seen in]
  disease_phenotype_negative:
    head: disease
    forward: [lacks]
    backward: [is absent in]
  phenotype_protein:
    head: effect/phenotype
    forward: [is associated with, involves]
    backward: [is associated with, is implicated in]
  protein_protein:
    symmetric: true
    forward: [interacts with, binds, interaction]
    backward: [interacts with]
    tails: [interactor, interaction partner]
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
    forward: [is associated with, involves, interacts with, participates in, takes part in]
    backward: [is associated with]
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
    symmetric: false
    forward: [is a parent of]
    backward: [is a child of]
    heads: [parent]
    tails: [child, subtype]
  phenotype_phenotype: *hierarchy
  anatomy_anatomy: *hierarchy
  pathway_pathway: *hierarchy
  exposure_exposure: *hierarchy
  bioprocess_bioprocess: *hierarchy
  molfunc_molfunc: *hierarchy
  cellcomp_cellcomp: *hierarchy
