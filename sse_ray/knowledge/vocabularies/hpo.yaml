types:
  gene: [gene, protein, gene/protein]
  disease: [disease, disorder, condition, illness]
  phenotype: [phenotype, symptom, sign, feature, clinical feature, sign and symptom]
relations:
  underlies:
    head: gene
    default: true
    forward: [underlies, causes, is implicated in, is involved in, is mutated in]
    backward: [is associated with]
  presents:
    head: disease
    forward: [presents with, causes, shows, is characterised by, is characterized by]
    backward: [occurs in, is seen in]
  contributes:
    head: gene
    default: true
    forward: [contributes to, causes, is implicated in, is involved in]
    backward: [is linked to]
