# The tables that are recognised. Each role lists regular expressions for its column's name, the likeliest first.
# Names are compared in lower case, with "_" for spaces, and without a Neo4j type such as ":string[]".

# In an edge layout, {} stands for each of the two `ends`. An end's `key` refers to a table of nodes. A layout with a
# `marker` fits only a table that has that column. The first layout that fits is taken.
edges:
  - # PrimeKG
    ends: [x, y]
    relation: [relation]
    subtype: [display_relation]
    end: {name: ["{}_name"], id: ["{}_id"], type: ["{}_type"], source: ["{}_source"], key: ["{}_index"]}
  - # Hetionet
    ends: [source, target]
    relation: [metaedge]
    subtype: [subtype]
    end: {name: ["{}_name"], id: ["{}"], type: ["{}_type"], key: ["{}"]}
  - ends: [head, tail]
    relation: [relation]
    subtype: [subtype]
    end: {name: ["{}_name"], id: ["{}_id"], type: ["{}_type"]}
  - ends: [source, target]
    relation: [relation]
    subtype: [subtype]
    end: &plain {name: ["{}"], id: ["{}_id"], type: ["{}_type"], key: ["{}"]}
  - # KGX, with its nodes' names and categories in the same table
    ends: [subject, object]
    marker: [subject_category, subject_label, subject_name]
    relation: [predicate]
    subtype: [subtype]
    end: {name: ["{}_name", "{}_label", "{}"], id: ["{}_id", "{}"], type: ["{}_type", "{}_category"], key: ["{}"]}
  - # KGX
    ends: [subject, object]
    relation: [predicate]
    subtype: [subtype]
    end: *plain
  - # Neo4j's import tool
    ends: [start, end]
    relation: [".*:type"]
    end: {key: ['.*:{}_id(\(.*\))?']}
  - # APOC's export, whose nodes are other rows of the same table
    ends: [_start, _end]
    marker: [_labels]
    relation: [_type]
    end: {key: ["{}"]}
  # A Cypher result, such as: RETURN a.name, labels(a), type(r), b.name, labels(b). The order of its columns says
  # nothing of the arrow, so only the usual pairs of variables are known.
  - ends: ["(a|n|n1|s|h|x|source|start|from|head|subject)", "(b|m|n2|t|o|y|target|end|to|tail|object)"]
    relation: ['type\(\w+\)']
    end: {name: ['{}\.name'], id: ['{}\.id', '(element)?id\({}\)'], type: ['labels\({}\)(\[0\])?']}

nodes:
  key: [node_index, '.*:id(\(.*\))?(\{.*\})?', _id, id]
  id: [node_id, id, identifier]
  name: [node_name, name, 'name:id(\(.*\))?', title, symbol]
  type: [node_type, kind, ".*:label", _labels, type, category]
  source: [node_source]
synonyms: (exact_)?synonyms?|alias(es)?|all_names|full_name|symbol|equivalent_(identifiers|curies)|same_as|xrefs?

# Biolink's qualifiers that change what an edge says. The others stay with the evidence, as any column does.
qualifiers:
  subject_aspect: [subject_aspect_qualifier]
  subject_direction: [subject_direction_qualifier]
  aspect: [object_aspect_qualifier, qualified_object_aspect]
  direction: [object_direction_qualifier, qualified_object_direction]
  predicate: [qualified_predicate]

# The columns that can deny their row, and their cells in lower case. "Not specified" denies nothing.
# A cell that neither `denies` nor `allows` is refused.
negation:
  - column: (?!.*(non|not|un)_?negat).*negat(e|ion).*|(\w+\.)?(is_?)?(neg|negative|not)
    denies: true|t|yes|y|1(\.0+)?|not|neg|negated|negative|absent|x
    allows: false|f|no|n|0(\.0+)?|affirmed|affirmative|positive|present|null|none|nan|na|n/a|-|
  - column: (\w+\.)?(qualifiers?|polarity|assertion(_?status|_?type)?)
    denies: (.*[\W_])?(not(?!.(specified|provided|reported|applicable|available|known|stated|otherwise))|negated)([\W_].*)?|neg|negative|absent|false|no|-1(\.0+)?
    allows: .*
  - column: (\w+\.)?status
    denies: negated
    allows: .*
  - # An edge's properties in one cell, as Cypher and JSON write them.
    column: properties(\(\w+\))?|attributes|props|data|metadata|r|rel
    denies: .*negat(ed|ion)\W{1,6}(value\W{1,6})?(true|yes|1)\b.*
    allows: .*
  - # HPO's "excluded", and a phenotype that was seen in none of the patients.
    column: (\w+\.)?frequency(_qualifier)?
    denies: hp:0040285|excluded|0/\d+|0(\.0+)? ?%
    allows: .*
  - column: has_(percentage|quotient)
    denies: 0(\.0+)?
    allows: .*
# A relation's words, in lower case, that deny it. SemMedDB's NEG_TREATS does, and "neg_regulates" does not.
negated_relation: '\b(not(?!.(specified|provided|reported|applicable|available|known|stated|otherwise))|never|cannot|negated|(does|do|is|did)n ?t)\b|^(has |have )?no |^neg (?!regul|correl)'

# A node of several Biolink categories takes the first that is listed here. Categories of one family are one type,
# since "drugs" are small molecules in one source and chemical entities in the next.
categories:
  Disease: Disease
  Drug: ChemicalEntity
  SmallMolecule: ChemicalEntity
  Gene: Gene
  Protein: Gene
  PhenotypicFeature: PhenotypicFeature
  BehavioralFeature: PhenotypicFeature
  ClinicalFinding: PhenotypicFeature
  Pathway: Pathway
  MolecularActivity: MolecularActivity
  Cell: Cell
  CellularComponent: CellularComponent
  GrossAnatomicalStructure: AnatomicalEntity
  SequenceVariant: SequenceVariant
  Genotype: Genotype
  Transcript: Transcript
  Polypeptide: Gene
  MolecularMixture: ChemicalEntity
  ComplexMolecularMixture: ChemicalEntity
  ChemicalMixture: ChemicalEntity
  MolecularEntity: ChemicalEntity
  ChemicalSubstance: ChemicalEntity
  ChemicalEntity: ChemicalEntity
  PhysiologicalProcess: BiologicalProcess
  BiologicalProcess: BiologicalProcess
  AnatomicalEntity: AnatomicalEntity
  OrganismTaxon: OrganismTaxon
# Labels that say too little to be a type, if a node has another.
generic: [entity, node, base, thing, resource, concept, namedthing, biologicalentity, ontologyclass, thingwithtaxon,
  physicalessence, physicalessenceoroccurrent, occurrent, organismalentity]
