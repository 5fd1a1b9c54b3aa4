types:
  gene: [gene, protein, gene/protein, gene or protein, gene and protein]
  disease: [disease, disorder, condition, illness, syndrome, genetic disease, genetic disorder, genetic condition,
    disease or disorder, disease or condition, disease and disorder]
  phenotype: [phenotype, symptom, sign, feature, clinical feature, sign and symptom, sign or symptom, clinical sign,
    finding, clinical finding, manifestation, clinical manifestation, phenotypic feature, abnormality,
    phenotypic abnormality, trait, hpo term, clinical presentation]
relations:
  underlies:
    head: gene
    default: true
    forward: [underlies, causes, is mutated in, is responsible for, leads to, results in, gives rise to, is behind,
      lies behind, accounts for, contributes to, plays a role in, is causative for, is defective in, is altered in]
    backward: [is associated with, involves, results from, arises from, stems from, is due to]
    heads: [cause, genetic cause, causal gene, causative gene, disease gene, genetic basis]
  presents:
    head: disease
    default: true
    forward: [presents with, presents, presents as, causes, shows, is characterised by, is characterized by, features, includes,
      involves, exhibits, displays, manifests, manifests with, manifests as, leads to, results in, produces,
      comes with, is marked by, is accompanied by, is annotated with, is associated with]
    backward: [occurs in, is seen in, occurs with, appears in, is found in, is observed in, is present in,
      is reported in, is described in, accompanies, is annotated to]
    tails: [phenotype, symptom, sign, feature, clinical feature]
  contributes:
    head: gene
    default: true
    forward: [contributes to, causes, underlies, is responsible for, leads to, results in, gives rise to, is behind,
      plays a role in, produces, is annotated with]
    backward: [is linked to, involves, results from, is due to, is annotated to]
    heads: [genetic cause, causal gene, causative gene]
