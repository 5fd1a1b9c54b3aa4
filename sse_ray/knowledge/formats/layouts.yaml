# The tables that are recognised. Each role lists regular expressions for its column's name, the likeliest first.
# Names are compared in lower case, with "_" for spaces, and without a Neo4j type such as ":string[]".

# In an edge layout, {} stands for each of the two `ends`. An end's `key` refers to a table of nodes. A layout with a
# `marker` fits only a table that has that column. The first layout that fits is taken.
edges:
  - ends: [head, tail]
    relation: [relation]
    subtype: [subtype]
    end: &plain
      name: ["{}[._]?name", "{}"]
      id: ["{}[._]?id", "{}"]
      type: ["{}[._]?type", 'labels\({}\)']
      key: ["{}", "{}[._]?id"]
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
  - # Without their like for the target, `source_name` and `source_id` say where a row came from.
    ends: [source, target]
    marker: ["target[._]?name"]
    relation: [relation]
    subtype: [subtype]
    end: *plain
  - ends: [source, target]
    marker: ["target[._]?id"]
    relation: [relation]
    subtype: [subtype]
    end: {name: ["{}"], id: ["{}[._]?id"], type: ["{}[._]?type"], key: ["{}", "{}[._]?id"]}
  - ends: [source, target]
    relation: [relation]
    subtype: [subtype]
    end: {name: ["{}"], type: ["{}[._]?type"], key: ["{}"]}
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
  key: [node_index, &neo4j_id '[^,;|\t]*:id(\([^)]*\))?(\{[^}]*\})?', _id, id]
  id: [node_id, id, identifier]
  name: [node_name, name, 'name:id(\(.*\))?', title, symbol, *neo4j_id]  # Neo4j's nodes need no name.
  type: [node_type, kind, ".*:label", _labels, type, category]
  source: [node_source]
synonyms: (exact_)?synonyms?|alias(es)?|all_names|full_name|symbol|equivalent_(identifiers|curies)|same_as|xrefs?
aliases: {type: [type], name: [name], alias: [alias, aliases, "synonyms?"]}

# What is refused in place of a name or a key, and why. Spreadsheets write a month in their user's language.
not_names:
  is empty: ^(|#N/A|#NV|#N/D|#(NAME\?|REF!|VALUE!)|\\N|<NA>)$
  runs over several lines; is a quote left open?: '[\r\n]'
  is a list; give each edge a row of its own: ^\[["'].*["']\]$
  looks like a name that a spreadsheet turned into a date; restore it and import the column as text: "(?i)^(\
    \\d\\d?([-./ ]|\\. )(janv?|ene|gen|feb|fev|févr|mars?|mär|mrz|mrt|apr|abr|avr|ma[yi]|jun|jul|aug|ago|sept?|set|o[ck]t|out|ott|nov|d[eéi]c|dez)\\.?(-\\d+)?|\
    (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-\\d\\d|(mär|mrz|mars|sept?|okt|dez|déc)[- ]0\\d|\
    \\d{4}[-/]\\d\\d?[-/]\\d\\d?( 00:00:00)?|\\d\\d?[./]\\d\\d?[./]\\d{4}|\\d\\d?/\\d\\d?/\\d\\d|\\d+月\\d+日)$"

# A graph that has both of a pair has the second alone: rows of the first are turned round. These are the Biolink
# Model's inverses (4.4.6, CC0), less those whose words other graphs use the other way round, and a few passives.
inverses: {activated by: activates, active ingredient of: has active ingredient,
  actively involves: actively involved in, adverse event of: has adverse event, affected by: affects,
  amount or activity decreased by: decreases amount or activity of,
  amount or activity increased by: increases amount or activity of, can be carried out by: capable of,
  caused by: causes, chemical role of: has chemical role, condition ameliorated by: ameliorates condition,
  condition associated with gene: gene associated with condition, condition exacerbated by: exacerbates condition,
  condition predisposed by: predisposes to condition, condition promoted by: promotes condition, consumed by: consumes,
  contains process: occurs in, contribution from: contributes to, decreased amount in: has decreased amount,
  derives into: derives from, develops into: develops from, diagnosed by: diagnoses, disrupted by: disrupts,
  downregulated by: downregulates, enabled by: enables, encoded by: encodes, excipient of: has excipient,
  expresses: expressed in, food component of: has food component, has active component: active in,
  has biomarker: biomarker for, has catalyst: catalyzes, has frameshift variant: is frameshift variant of,
  has gene product: gene product of, has manifestation: manifestation of, has missense variant: is missense variant of,
  has nearby variant: is nearby variant of, has negative upstream actor: acts upstream of negative effect,
  has negative upstream or within actor: acts upstream of or within negative effect,
  has non coding variant: is non coding variant of, has nonsense variant: is nonsense variant of, has part: part of,
  has participant: participates in, has positive upstream actor: acts upstream of positive effect,
  has positive upstream or within actor: acts upstream of or within positive effect,
  has preventative intervention: preventative for condition, has sequence variant: is sequence variant of,
  has splice site variant: is splice site variant of, has synonymous variant: is synonymous variant of,
  has upstream actor: acts upstream of, has upstream or within actor: acts upstream of or within,
  increased amount of: has increased amount, inhibited by: inhibits, input of: has input,
  likelihood affected by: affects likelihood of, location of: located in, location of disease: disease has location,
  member of: has member, mentioned by: mentions, metabolite of: has metabolite, missing from: lacks part,
  mode of inheritance of: has mode of inheritance, models demonstrating benefits for: beneficial in models for,
  molecular consequence of: has molecular consequence, narrow match: broad match, nutrient of: has nutrient,
  output of: has output, phenotype of: has phenotype, plasma membrane part of: has plasma membrane part,
  preceded by: precedes, prevented by: prevents, primarily composed of: composed primarily of, produced by: produces,
  regulated by: regulates, sensitivity affected by: affects sensitivity to,
  sensitivity decreased by: decreases sensitivity to, sensitivity increased by: increases sensitivity to,
  sequence location of: has sequence location, side effect of: has side effect,
  subject of treatment application or study for treatment by: treats or applied or studied to treat,
  substrate of: has substrate, superclass of: subclass of, targeted by: targets, taxon of: in taxon,
  tested by clinical trials of: in clinical trials for, tested by preclinical trials of: in preclinical trials for,
  translation of: translates to, treated by: treats, treated in studies by: studied to treat,
  treatment applications from: applied to treat, upregulated by: upregulates, variant part of: has variant part}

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
    denies: true|t|yes|y|1(\.0+)?|not|neg|negated|negative|absent|x|wahr|vrai|verdadero|verdadeiro|vero|waar|ja|oui
    allows: false|f|no|n|0(\.0+)?|affirmed|affirmative|positive|present|null|none|nan|na|n/a|<na>|-|falsch|faux|falso|onwaar|nein|non|
  - column: (\w+\.)?(qualifiers?|polarity|assertion(_?status|_?type)?)
    denies: (.*[\W_])?(not(?!.(specified|provided|reported|applicable|available|known|stated|otherwise))|negated)([\W_].*)?|neg|negative|absent|false|no|-1(\.0+)?
    allows: .*
  - # As PharmGKB, ClinGen and GenCC say it.
    column: (\w+\.)?(association|classification(_title)?)
    denies: (not|no)[ _]associat(ed|ion)|refuted( evidence)?|no known disease relationship
    allows: .*
  - # As Phenopackets do.
    column: (\w+\.)?(is_?)?excluded
    denies: true|t|yes|y|1(\.0+)?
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
