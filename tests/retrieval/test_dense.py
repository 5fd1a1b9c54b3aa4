import sse_ray


def test_dense_retrieval_filters_by_schema_before_it_cuts(clinic):
    agent = sse_ray.load(**clinic, retrieval={"retriever": "dense", "triplets": 2})
    assert {item.name for item in agent.ask("Which drugs treat asthma?").answers} <= {"Salbutamol", "Budesonide"}
    assert [item.name for item in agent.ask("Which drugs are contraindicated in asthma?").answers] == ["Propranolol"]
    # One edge of this kind exists, so faiss pads its result with -1.
    assert [item.name for item in agent.ask("What are the side effects of Salbutamol?").answers] == ["Tremor"]


def test_dense_retrieval_completes_a_chain_over_rounds_and_never_sees_hidden_edges(clinic):
    dense = {"retriever": "dense", "triplets": 1}
    answer = sse_ray.load(**clinic, retrieval=dense).ask("What are the targets of drugs that treat breast cancer?")
    assert ([item.name for item in answer.answers], len(answer.rounds)) == (["ERBB2"], 2)
    assert not sse_ray.load(**clinic, retrieval=dense, hidden_edges=0.999).ask("Which drugs treat asthma?").answers


def test_the_state_says_how_far_dense_triplets_lead(clinic):
    def states(text, retriever="dense", **settings):
        agent = sse_ray.load(**clinic, policy="kg", retrieval={"retriever": retriever, "triplets": 1}, **settings)
        return [played.retrieved for played in agent.ask(text).rounds]

    assert states("What are the targets of drugs that treat breast cancer?") == ["graph 1 bridges", "graph 1 found"]
    assert states("Which drugs treat thrombocytopenia?") == ["graph 1 triplets off the path"]
    assert states("Which drugs treat asthma?", hidden_edges=0.999) == ["graph empty"]
    # A walk has seen all there is, so a bridge that led to no answer promises nothing.
    assert states("What are the targets of drugs that treat hepatitis?", "walk") == ["graph empty"]
