"""Graphs as KGX, Neo4j and DRKG write them: negation, qualifiers, labels, hierarchies and aliases."""

import gzip
import json
import random
import subprocess

import pandas as pd
import pytest
from typer.testing import CliRunner

import sse_ray
from sse_ray.cli.data import data
from sse_ray.errors import InputError
from sse_ray.evaluation.coverage import check_coverage
from sse_ray.knowledge.formats import tables
from sse_ray.knowledge.formats.readers import JOIN_FILES
from sse_ray.knowledge.wording import Wording
from sse_ray.questions.drawing import draw_questions
from sse_ray.roles.llm.replies import Lookup, Task, query_of


@pytest.fixture
def load(tmp_path):
    """Write files, named with "_" for their dot, and open the first as the graph."""

    def load(settings=None, **files):
        paths = [tmp_path / ".".join(name.rsplit("_", 1)) for name in files]
        for path, text in zip(paths, files.values(), strict=True):
            path.write_text(text)
        return sse_ray.load(graph=paths[0], **settings or {})

    return load


def names(agent, question="", **query):
    answer = agent.ask(question, **query)
    assert answer.status in ("answered", "not_found"), answer.reason
    return sorted(item.name for item in answer.answers)


def treatments(column, first, second, relation="treats"):
    return (
        f"subject,subject_type,predicate,object,object_type,{column}\n"
        f"examplamide,Drug,treats,gout,Disease,{first}\nplacebrol,Drug,{relation},gout,Disease,{second}\n"
    )


@pytest.mark.parametrize(
    "table",
    [
        treatments("negated", "False", "True"),
        treatments("Negation", "", "yes"),
        treatments("is negated", "0.0", "1.0"),
        treatments("negated:boolean", "false", "TRUE"),
        treatments("r.negated", "null", "true"),
        treatments("Negated (Y/N)", "N", "Y"),
        treatments("negatedFlag", "", "x"),
        treatments("assertion_status", "present", "negated"),
        treatments("properties(r)", "{negated: false}", "{negated: true}"),
        treatments("qualifier", "not specified", "NOT|enables"),
        treatments("frequency_qualifier", "HP:0040281", "HP:0040285"),
        treatments("has_percentage", "0.5", "0.0"),
        treatments("negated", "FALSCH", "WAHR"),
        treatments("Association", "associated", "not associated"),
        treatments("classification", "Definitive", "Refuted"),
        treatments("excluded", "", "True"),
        *(treatments("note", "", "", name) for name in ("NOT_treats", "NEG_TREATS", "doesNotTreat", "doesn't treat")),
    ],
    ids=range(20),
)
def test_a_negated_row_is_no_evidence(load, table):
    agent = load(g_csv=table)
    graph, linker = agent.env.linker.graph, agent.env.linker
    assert names(agent, "Which drugs treat gout?") == ["examplamide"]
    assert len(graph.ends) == 1
    assert graph.denied(linker.link("gout").nodes[0]) == {*linker.link("placebrol").nodes}


def test_a_negation_that_cannot_be_read_is_refused_with_its_row(load):
    with pytest.raises(InputError, match="row 3: negated 'maybe' is neither true nor false"):
        load(g_csv=treatments("negated", "no", "maybe"))


CHEMICAL = ["biolink:NamedThing", "biolink:ChemicalEntity"]
NODES = [
    {"id": "MONDO:1", "name": "alpha syndrome", "category": ["biolink:Disease"], "synonym": ["AS1", "morbus alpha"]},
    {"id": "MONDO:2", "name": "early alpha syndrome", "category": ["biolink:NamedThing", "biolink:Disease"]},
    {"id": "HP:1", "name": "Seizure", "category": ["biolink:PhenotypicFeature"], "type": "SO:1"},
    {"id": "HP:2", "category": ["biolink:PhenotypicFeature"]},
    {
        "id": "CHEBI:1",
        "name": "examplamide",
        "category": [*CHEMICAL, "biolink:SmallMolecule"],
        "xref": ["DRUGBANK:DB1"],
    },
    {"id": "CHEBI:2", "name": "placebrol", "category": CHEMICAL},
    {"id": "CHEBI:3", "name": "testafil", "category": ["biolink:Drug"]},
    {"id": "HGNC:1", "name": "dec-10", "category": ["biolink:Protein", "biolink:Gene"]},
]
ACTIVITY = {"qualified_predicate": "biolink:causes", "object_aspect_qualifier": "activity"}
EDGES = [
    {"subject": subject, "predicate": f"biolink:{predicate}", "object": target, **more}
    for subject, predicate, target, more in [
        ("MONDO:1", "has_phenotype", "HP:1", {"publications": ["PMID:1"]}),
        ("MONDO:1", "has_phenotype", "HP:2", {}),
        ("MONDO:2", "subclass_of", "MONDO:1", {}),
        ("CHEBI:1", "treats", "MONDO:1", {"negated": False}),
        ("CHEBI:2", "treats", "MONDO:1", {"negated": True}),
        ("CHEBI:3", "treats", "MONDO:1", {}),
        ("CHEBI:2", "treats", "MONDO:2", {}),
        ("CHEBI:2", "treats_or_applied_or_studied_to_treat", "MONDO:1", {}),
        ("HGNC:1", "gene_associated_with_condition", "MONDO:1", {}),
        ("CHEBI:1", "affects", "HGNC:1", ACTIVITY | {"object_direction_qualifier": "decreased"}),
        ("CHEBI:2", "affects", "HGNC:1", ACTIVITY | {"object_direction_qualifier": "increased"}),
        ("HGNC:1", "affects", "CHEBI:1", {"object_aspect_qualifier": "degradation"}),
        ("HGNC:1", "causes", "MONDO:1", {}),
        ("HGNC:1", "causes", "MONDO:2", {"subject_direction_qualifier": "decreased"}),
    ]
]


def as_tsv(records):
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[record.get(key, "") for key in keys] for record in records]
    return "\n".join("\t".join("|".join(c) if isinstance(c, list) else str(c) for c in row) for row in [keys, *rows])


@pytest.mark.parametrize("suffix", ["tsv", "jsonl.gz"])
def test_kgx(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(tables, "JSON_BATCH", 2)  # Batches then differ in their keys.
    for name, records in (("nodes", NODES), ("edges", EDGES)):
        lines = gzip.compress("\n".join(map(json.dumps, records)).encode())
        (tmp_path / f"kg_{name}.{suffix}").write_bytes(as_tsv(records).encode() if suffix == "tsv" else lines)
    agent = sse_ray.load(graph=tmp_path / f"kg_edges.{suffix}")
    assert list(agent.env.linker.graph.types) == ["ChemicalEntity", "Disease", "Gene", "PhenotypicFeature"]
    for question, expected in {
        "Which drugs treat alpha syndrome?": ["examplamide", "testafil"],
        "Which drugs are studied for alpha syndrome?": ["placebrol"],
        "Which drugs treat any form of alpha syndrome?": ["examplamide", "placebrol", "testafil"],
        "What are the symptoms of morbus alpha?": ["HP:2", "Seizure"],
        "Which diseases does DRUGBANK:DB1 treat?": ["alpha syndrome"],
        "Which genes are associated with MONDO:1?": ["dec-10"],
        "Which drugs inhibit dec-10?": ["examplamide"],
        "Which drugs increase the activity of dec-10?": ["placebrol"],
        "Which drugs affect dec-10?": ["examplamide", "placebrol"],
        "Which drugs does dec-10 affect?": ["examplamide"],
        "Which diseases does dec-10 cause?": ["alpha syndrome"],
    }.items():
        assert names(agent, question) == expected, question
    assert names(agent, entity="testafil", path=["treats"]) == ["alpha syndrome"]


def test_kgx_in_one_json_file_and_with_a_quotation_mark_that_quotes_nothing(load):
    described = [NODES[0] | {"description": '"Alpha, as it was called'}, *NODES[1:]]
    for files in (
        {"kg_json": json.dumps({"edges": EDGES, "nodes": NODES}, indent=1)},
        {"edges_c_tsv": as_tsv(EDGES), "nodes_c_tsv": as_tsv(described)},
    ):
        assert names(load(**files), "Which drugs treat alpha syndrome?") == ["examplamide", "testafil"]


def test_rtx_kg2_as_gzipped_json_and_as_quoted_tsv(load, tmp_path):
    (lite := tmp_path / "lite.json.gz").write_bytes(
        gzip.compress(json.dumps({"nodes": NODES, "edges": EDGES}).encode())
    )
    assert names(sse_ray.load(graph=lite), "Which drugs treat alpha syndrome?") == ["examplamide", "testafil"]
    agent = load(
        edges_c_tsv="subject\tobject\tpredicate\t:START_ID\t:END_ID\t:TYPE\r\n"
        "C:1\tM:1\tbiolink:treats\tC:1\tM:1\tbiolink:treats\r\n",
        nodes_c_tsv="id:ID\tname\tcategory\tdescription\tall_names:string[]\r\n"
        'C:1\t"compound ""X"""\tbiolink:Drug\t"two\nlines"\t\r\nM:1\tgout\tbiolink:Disease\t\tpodagraǂchiragra\r\n',
    )
    assert names(agent, "Which drugs treat chiragra?") == ['compound "X"']


def test_kgx_as_r_writes_it(load):
    agent = load(
        edges_csv="subject,predicate,object,negated,object_aspect_qualifier\nC:1,biolink:treats,M:1,NA,NA",
        nodes_csv='id,name,category\nC:1,examplamide,"c(""biolink:NamedThing"", ""biolink:Drug"")"\n'
        'M:1,gout,"biolink:Disease,biolink:NamedThing"',
    )
    assert names(agent, "Which drugs treat gout?") == ["examplamide"]


@pytest.mark.parametrize(
    ("relation", "inverse"), [("biolink:treats", "biolink:treated_by"), ("TREATS", "IS_TREATED_BY")]
)
def test_a_relation_and_its_inverse_both_count(load, relation, inverse):
    rows = [f"gout,Disease,{inverse},{drug},Drug,{drug == 'placebrol'}" for drug in ("testafil", "placebrol", "bothol")]
    rows += [f"{drug},Drug,{relation},gout,Disease," for drug in ("examplamide", "bothol")]
    agent = load(g_csv="\n".join(["head,head_type,relation,tail,tail_type,negated", *rows]))
    assert names(agent, "Which drugs treat gout?") == ["bothol", "examplamide", "testafil"]
    assert names(agent, "Which diseases are treated by testafil?") == ["gout"]
    assert len(agent.env.linker.graph.ends) == 3


def test_an_inverse_within_one_type_is_turned_round_and_one_that_stands_alone_is_not(load):
    agent = load(g_csv="head,relation,tail\nA1,regulates,B1\nB1,regulated_by,C1\nA1,caused_by,D1")
    assert [names(agent, f"What regulates {gene}?") for gene in ("B1", "C1")] == [["A1", "C1"], []]
    assert names(agent, entity="A1", path=["caused_by"]) == ["D1"]


def test_a_relation_is_one_however_it_is_spelt_but_a_sign_counts(load):
    rows = ["A1,may_treat,B1", "C1,May treat,B1", "D1,biolink:may-treat,B1", "B1,E+,A1", "B1,E-,C1", "B1,E,D1"]
    agent = load(g_csv="\n".join(["head,relation,tail", *rows]))
    assert names(agent, entity="B1", path=["~may_treat"]) == ["A1", "C1", "D1"]
    assert names(agent, entity="B1", path=["E-"]) == ["C1"]


def test_drkg_as_a_frame_takes_aliases_by_short_id_and_as_pandas_lists_them(tmp_path):
    frame = pd.DataFrame([["Compound::DB1", "DRUGBANK::treats::Compound:Disease", "Disease::MESH:D1"]])
    pd.DataFrame({"name": ["MESH:D1"], "alias": [["gout", "podagra"]]}).to_csv(file := tmp_path / "aliases.csv")
    assert names(sse_ray.load(graph=frame, aliases=file), "Which drugs treat podagra?") == ["Compound::DB1"]
    file.write_text('name,alias\nMESH:D1,"gout\nDB1,examplamide')
    with pytest.raises(InputError, match="row 2: the quote"):
        sse_ray.load(graph=frame, aliases=file)


def test_monarchs_only_treatment_predicate_answers_and_says_how_firm_it_is(load):
    agent = load(g_edges_tsv=as_tsv(EDGES[7:8]), g_nodes_tsv=as_tsv(NODES))
    answer = agent.ask("Which drugs treat alpha syndrome?")
    assert ([item.name for item in answer.answers], "used or studied" in answer.read_as) == (["placebrol"], True)


NEO4J = {
    "import": {
        "relationships_csv": ":START_ID,since:int,:END_ID,:TYPE\n1,2001,3,TREATS\n2,,3,TREATS",
        "nodes_csv": "id:ID,name:string,:LABEL\n1,examplamide,Entity;Drug\n2,placebrol,Compound;Drug\n"
        "3,gout,Entity;Disease",
    },
    "apoc": {
        "all_csv": '"_id","_labels","name","_start","_end","_type","name"\n"0",":Drug","examplamide",,,,\n'
        '"1",":Compound:Drug","placebrol",,,,\n"2",":Disease","gout",,,,\n,,,"0","2","TREATS","x"\n,,,"1","2","TREATS",""'
    },
    "apoc, reversed": {
        "all_csv": "name,_type,_end,_start,name,_labels,_id\n,,,,examplamide,:Drug,0\n,,,,placebrol,:Drug,1\n"
        "name,_type,_end,_start,name,_labels,_id\n,,,,gout,:Disease,2\nx,TREATS,2,0,,,\n,TREATS,2,1,,,"
    },
    "import, by id alone": {
        "Rels_v2_csv": ":START_ID,:IGNORE,:END_ID,:IGNORE,:TYPE\nexamplamide,,gout,,TREATS\nplacebrol,,gout,,TREATS",
        "Nodes_v2_csv": ":ID,:LABEL\nexamplamide,Drug\nplacebrol,Drug\ngout,Disease",
    },
    "import, with the id last": {
        "rels_csv": ":START_ID,:END_ID,:TYPE\n1,3,TREATS\n2,3,TREATS",
        "nodes_csv": "name,:LABEL,:ID\nexamplamide,Drug,1\nplacebrol,Drug,2\ngout,Disease,3",
    },
    "import, by biocypher": {
        "edges_csv": ":START_ID;id;:END_ID;:TYPE\nd1;;m1;'Treats'\nd2;;m1;'Treats'",
        "nodes_csv": ":ID;name;:LABEL\nd1;'examplamide';'Drug|Entity'\nd2;'placebrol';'Drug|Entity'\n"
        "m1;'gout';'Disease|Entity'",
    },
    "browser, with columns renamed": {
        "export_csv": "head,head_type,relation,tail,tail_type\n"
        + "".join(
            f'"""{drug}""","""Drug""","""TREATS""","""gout""","""Disease"""\n' for drug in ("examplamide", "placebrol")
        )
    },
    "shell": {
        "export_csv": "a.name, a.id, labels(a), type(r), b.name, labels(b), properties(r)\n"
        '"examplamide", NULL, ["Drug"], "TREATS", "gout", ["Disease"], {}\n'
        '"placebrol", NULL, ["Compound", "Drug"], "TREATS", "gout", ["Disease"], {n: 1, negated: FALSE}\n'
        '"testafil", "T1", ["Drug"], "TREATS", "gout", ["Disease"], {n: 1, negated: TRUE}\n'
        '"testafil", "T1", ["Drug"], "TREATS", "diabetes, \\"type 2\\"", ["Disease"], {}\n'
    },
    "cypher": {
        "export_csv": "a.name,labels(a),type(r),b.name,labels(b)\nexamplamide,[Drug],TREATS,gout,[Disease]\n"
        'placebrol,"[Drug,Compound]",TREATS,gout,[Disease]'
    },
    "browser": {
        "export_csv": "n.name,labels(n),type(t),m.name,labels(m)\n"
        '"""examplamide""","[""Drug""]","""TREATS""","""gout""",'
        '"[""Disease""]"\n"""placebrol""","[""Compound"", ""Drug""]","""TREATS""","""gout""","[""Disease""]"'
    },
}


@pytest.mark.parametrize("layout", NEO4J)
def test_neo4j(load, layout):
    assert names(load(**NEO4J[layout]), "Which drugs treat gout?") == ["examplamide", "placebrol"]


def test_each_id_space_has_its_own_keys_and_without_one_a_shared_key_is_refused(load, tmp_path):
    nodes = {"nodes": [tmp_path / "drugs.csv", tmp_path / "diseases.csv"]}
    files = {
        "treats_csv": ":START_ID(Drug),:END_ID(Disease),:TYPE\n1,1,TREATS",
        "drugs_csv": "drugId:ID(Drug),name\n1,examplamide",
        "diseases_csv": ":ID(Disease),name,synonyms:string[],:LABEL\n1,gout,podagra;gouty arthritis,Disease",
    }
    assert names(load(nodes, **files), "Which drugs treat podagra?") == ["examplamide"]
    with pytest.raises(InputError, match="diseases.csv, row 2: .* the key of another node"):
        load(nodes, **{name: text.replace("(Drug)", "").replace("(Disease)", "") for name, text in files.items()})


def test_the_advice_joins_neo4js_files_whatever_their_columns_and_id_spaces(tmp_path):
    """Every node has the id 1, and no file ends its last line."""
    command = JOIN_FILES.partition(": ")[2].removesuffix("all.csv")
    for joined, texts in {
        "edges.csv": [
            ":START_ID(D),:END_ID(H),:TYPE",
            "1,1,TARGETS",
            ":END_ID(H),n:int,:START_ID(M),:TYPE",
            "1,7,1,MODELS",
        ],
        "genes.csv": ["id:ID(H),name,:LABEL", "1,XDH,Gene", ":LABEL,name,:ID(M)", "Gene,Xor,1"],
        "drugs.csv": [":ID(D),name,:LABEL", "1,examplamide,Drug", "", ""],
    }.items():
        for name, text in zip(command.split()[2:6], texts, strict=True):
            (tmp_path / name).write_text(text)
        subprocess.run(command + joined, shell=True, cwd=tmp_path, check=True)
    files = {"graph": tmp_path / "edges.csv", "nodes": [tmp_path / "genes.csv", tmp_path / "drugs.csv"]}
    graph = sse_ray.load(**files).env.linker.graph
    assert {str(graph.triplet(edge)): graph.triplet(edge).attributes for edge in range(len(graph.ends))} == {
        "examplamide | TARGETS | XDH": {},
        "Xor | MODELS | XDH": {"n": "7"},
    }
    files["graph"].write_text(files["graph"].read_text() + "2,7,1,MODELS")
    with pytest.raises(InputError, match=r"row 5: :end_id\(h\) '2' is not in the table of nodes"):
        sse_ray.load(**files)


def test_drkg_has_no_header_and_one_question_finds_every_source(load):
    agent = load(
        drkg_tsv="Compound::DB1\tDRUGBANK::treats::Compound:Disease\tDisease::MESH:D1\n"
        "Compound::DB2\tGNBR::T::Compound:Disease\tDisease::MESH:D1\n"
        "Compound::DB3\tGNBR::Sa::Compound:Disease\tDisease::MESH:D1\n"
        "Gene::9\tDGIDB::INHIBITOR::Gene:Compound\tCompound::DB1\n"
        "Compound::DB2\tDRUGBANK::target::Compound:Gene\tGene::9\n"
    )
    answer = agent.ask("Which compounds treat Disease::MESH:D1?")
    assert {item.name: item.paths[0][0].subtype for item in answer.answers} == {
        "Compound::DB1": "DRUGBANK::treats::Compound:Disease",
        "Compound::DB2": "GNBR::T::Compound:Disease",
    }
    assert names(agent, "Which drugs inhibit Gene::9?") == ["Compound::DB1"]
    assert names(agent, "Which genes does DB1 target?") == ["Gene::9"]


TREE = [
    ("disease_disease", "liver disease", "hepatitis"),
    ("disease_disease", "hepatitis", "autoimmune hepatitis"),
    ("disease_disease", "hepatitis", "viral hepatitis"),
    ("disease_disease", "viral hepatitis", "hepatitis B"),
    ("anatomy_anatomy", "mitral valve", "heart valve"),
    ("anatomy_anatomy", "aortic valve", "heart valve"),
    ("exposure_exposure", "tobacco", "cotinine"),
    ("indication", "Entecavir", "hepatitis B"),
    ("indication", "Interferon", "hepatitis"),
    ("indication", "Ursodiol", "liver disease"),
]
MIRRORED = [*TREE, *((relation, tail, head) for relation, head, tail in TREE)]


def primekg(rows):
    def end(relation, name):
        return f"{'drug' if name[0].isupper() else relation.replace('indication', 'disease').split('_')[0]},{name}"

    lines = (f"{relation},{end(relation, head)},{end(relation, tail)}" for relation, head, tail in rows)
    return "\n".join(["relation,x_type,x_name,y_type,y_name", *lines])


@pytest.mark.parametrize("rows", [TREE, MIRRORED], ids=["once", "as published"])
def test_a_question_can_take_in_all_subtypes_and_shows_their_edges(load, rows):
    agent = load(kg_csv=primekg(rows))
    for question, expected in {
        "What are the subtypes of heart valve?": ["aortic valve", "mitral valve"],
        "What are the subtypes of hepatitis?": ["autoimmune hepatitis", "viral hepatitis"],
        "List all subtypes of hepatitis": ["autoimmune hepatitis", "hepatitis B", "viral hepatitis"],
        "Which drugs treat hepatitis?": ["Interferon"],
        "Which drugs treat any subtype of hepatitis?": ["Entecavir"],
        "Which drugs treat hepatitis, including its subtypes?": ["Entecavir", "Interferon"],
    }.items():
        assert names(agent, question) == expected, question
    answer = agent.ask(query={"entity": "hepatitis", "path": ["with_subtypes", "indication"]})
    assert answer.read_as == "drugs that treat hepatitis or any of its subtypes"
    assert {item.name: [edge.tail for edge in item.paths[0]] for item in answer.answers} == {
        "Entecavir": ["viral hepatitis", "hepatitis B", "hepatitis B"],
        "Interferon": ["hepatitis"],
    }
    lookup = Lookup(mention="hepatitis", name="hepatitis", type="disease", path=["with_subtypes", "indication"])
    query = query_of(Task.model_construct(lookups=[lookup], joins=[], wanted="list", limit=0), "", agent.env.linker)
    assert Wording(agent.env.linker.graph).read_as(query) == answer.read_as
    assert agent.ask("How many drugs treat liver disease or any of its subtypes?").value == 3
    assert not agent.ask("What are the subtypes of tobacco?").answers


@pytest.mark.parametrize(
    "rows",
    [
        sorted(MIRRORED),
        sorted(MIRRORED, key=lambda row: row[2]),
        sorted(MIRRORED, key=lambda row: row[1], reverse=True),
        random.Random(0).sample(MIRRORED, len(MIRRORED)),
        [row for row in MIRRORED if row != TREE[0]],
    ],
    ids=["sorted", "by tail", "descending", "shuffled", "sampled"],
)
def test_a_hierarchys_direction_is_not_guessed_from_rows_in_another_order(load, rows):
    answer = load(kg_csv=primekg(rows)).ask("What are the subtypes of hepatitis?")
    assert not answer.answers
    assert any("lost the direction of disease_disease" in note for note in answer.notes)


def test_a_mirrored_relation_reads_the_same_whichever_row_comes_first(load):
    rows = ["gout,disease,soothes,Aspirin,drug", "Aspirin,drug,soothes,gout,disease"]
    for order in (rows, rows[::-1]):
        agent = load(g_csv="\n".join(["head,head_type,relation,tail,tail_type", *order]))
        assert names(agent, "Which drugs soothe gout?") == ["Aspirin"]


def test_one_mirrored_subtype_leaves_the_others_their_direction(load):
    rows = ["A1,regulates,B1,up", "B1,regulates,A1,up", "A1,regulates,C1,down"]
    agent = load(g_csv="\n".join(["head,relation,tail,subtype", *rows]))
    assert [names(agent, f"What regulates {gene}?") for gene in ("A1", "B1", "C1")] == [["B1"], ["A1"], ["A1"]]


def test_a_relation_may_be_named_by_a_sign(load):
    agent = load(g_csv="head,relation,tail\nA1,+,B1\nA1,->,C1")
    assert [names(agent, entity="A1", path=[sign]) for sign in ("+", "->")] == [["B1"], ["C1"]]


def test_a_relation_borrows_no_phrase_that_names_another(load):
    agent = load(g_csv="head,relation,tail\nA1,affects,B1\nC1,targets,B1")
    assert [names(agent, f"What {verb} B1?") for verb in ("affects", "targets")] == [["A1"], ["C1"]]


def test_an_entity_keeps_each_name_that_its_id_has(load):
    agent = load(
        g_csv="relation,x_id,x_type,x_name,y_type,y_name\n"
        "disease_protein,4540,gene/protein,ND5,disease,MELAS\ndisease_protein,4540,gene/protein,MT-ND5,disease,Leigh"
    )
    assert names(agent, "Which diseases are associated with MT-ND5?") == ["Leigh", "MELAS"]


def test_describe_says_what_was_understood_and_its_questions_work(load, tmp_path):
    files = [tmp_path / "semicolons.csv", tmp_path / "swapped.csv"]
    agent = load(
        {"aliases": files},
        g_csv=treatments("negated", "no", "yes") + "examplamide,Drug,treats,gout,Disease,",
        semicolons_csv="name,alias\ngout,podagra; t(9;22) arthritis\nacne,spots",
        swapped_csv="name,alias\npodagra,gout",
    )
    assert names(agent, "Which drugs treat t(9;22) arthritis?") == ["examplamide"]
    assert [note for note in agent.ask("What treats podagra?").notes if "No name in swapped.csv matches" in note]
    words = ["describe", str(tmp_path / "g.csv"), f"aliases={json.dumps(list(map(str, files)))}"]
    text = CliRunner().invoke(data, words, catch_exceptions=False).output
    for line in ("3, of which 1 negated and 1 repeated", "2 of 3 aliases", "No name in swapped.csv", "head to tail"):
        assert line in text
    assert names(agent, text.splitlines()[-1]) == ["examplamide"]
    settings = agent.env.settings
    assert "No name in swapped.csv" in next(check_coverage([], settings).lines(settings))


def test_questions_are_drawn_from_a_graph_of_many_rare_relations(load):
    dice = random.Random(0)
    rows = [f"N{dice.randrange(600)}x,links{row % 400},N{dice.randrange(600)}x" for row in range(800)]
    agent = load(g_csv="\n".join(["head,relation,tail", *rows]))
    questions = draw_questions(agent.env.linker, 40, 0)
    assert len(questions) == 40
    assert all(set(names(agent, question.request.text)) <= set(question.answers) for question in questions)


@pytest.mark.parametrize(
    "predicate",
    ["homologous_to", "paralogous_to", "chemically_similar_to", "close_match", "exact_match", "same_as", "overlaps"],
)
def test_a_symmetric_biolink_predicate_is_followed_both_ways(tmp_path, predicate):
    rows = ["head,head_type,relation,tail,tail_type", f"HBA1,gene,biolink:{predicate},HBB,gene"]
    (graph := tmp_path / "graph.csv").write_text("\n".join(rows))
    agent = sse_ray.load(graph=graph)
    for start, other in (("HBA1", "HBB"), ("HBB", "HBA1")):
        assert [item.name for item in agent.ask(entity=start, path=[predicate]).answers] == [other]
