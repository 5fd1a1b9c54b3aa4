"""Small inputs that many tests share."""

import random
import subprocess
import sys

import yaml

from sse_ray.agent.environment import open_env
from sse_ray.config import load_config
from sse_ray.domain import Cardinality, Request
from sse_ray.questions.question import Question

KEY = "sk-test-0123456789abcdef"
CLINIC = """\
relation,display_relation,x_id,x_type,x_name,y_id,y_type,y_name,pmid
indication,indication,DB1,drug,Salbutamol,007,disease,asthma,101
indication,indication,007,disease,asthma,DB1,drug,Salbutamol,102
indication,indication,DB2,drug,Budesonide,007,disease,asthma,
indication,indication,DB2,drug,Budesonide,008,disease,allergic asthma,
contraindication,contraindication,DB3,drug,Propranolol,007,disease,asthma,
indication,indication,DB3,drug,Propranolol,009,disease,hypertension,
indication,indication,DB4,drug,Imatinib,010,disease,leukemia (disease),
indication,indication,DB5,drug,Metformin,012,disease,type 2 diabetes,
indication,indication,DB6,drug,Trastuzumab,013,disease,breast cancer,
indication,indication,DB7,drug,Tamoxifen,014,disease,breast carcinoma,
indication,indication,DB8,drug,Interferon,015,disease,hepatitis,
drug_protein,target,DB1,drug,Salbutamol,154,gene/protein,ADRB2,
drug_protein,target,DB3,drug,Propranolol,154,gene/protein,ADRB2,
drug_protein,target,DB4,drug,Imatinib,25,gene/protein,ABL1,
drug_protein,enzyme,DB4,drug,Imatinib,1559,gene/protein,CYP2C9,
drug_protein,target,DB6,drug,Trastuzumab,2064,gene/protein,ERBB2,
disease_protein,associated with,007,disease,asthma,154,gene/protein,ADRB2,
disease_protein,associated with,010,disease,leukemia (disease),25,gene/protein,ABL1,
disease_protein,associated with,010,disease,leukemia (disease),99,gene/protein,NAN,
disease_protein,associated with,011,disease,bronchitis,154,gene/protein,ADRB2,
disease_protein,associated with,016,disease,thrombocytopenia,7454,gene/protein,WAS,
contraindication,contraindication,DB3,drug,Propranolol,011,disease,bronchitis,
drug_effect,side effect,DB1,drug,Salbutamol,1337,effect/phenotype,Tremor,
disease_disease,parent-child,007,disease,asthma,008,disease,allergic asthma,
"""
ALIASES = """\
type,name,alias
drug,Imatinib,Gleevec
gene/protein,ERBB2,HER2
gene/protein,ABL1,all
gene/protein,ABL1,ALS
gene/protein,ADRB2,ALS
gene/protein,ADRB2,ABL1
"""


def env_of(*layers, memory=None, caller=None, **settings):
    return open_env(load_config(*layers, settings), memory, caller)


def question(text, *answers, cardinality=Cardinality.ALL, id="q"):
    return Question(id, Request(text), answers, cardinality, id, id)


def cli(*words, env=None, status=0, cwd=None):
    done = subprocess.run(
        [sys.executable, "-m", "sse_ray", *map(str, words)],
        env=env,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def write_generated(path, size=60):
    """Genes, diseases and phenotypes, where a gene has its diseases' phenotypes."""
    dice, rows = random.Random(0), ["head_type,head,relation,tail_type,tail"]
    for disease in range(size):
        gene = f"GENE{dice.randrange(size)}"
        rows.append(f"gene,{gene},underlies,disease,Syndrome {disease}")
        for sign in dice.sample(range(2 * size), 4):
            rows += [
                f"disease,Syndrome {disease},presents,phenotype,Mark {sign}",
                f"gene,{gene},contributes,phenotype,Mark {sign}",
            ]
    path.write_text("\n".join(rows))
    return path


def write_model(folder, family="llama", tied=True, **shape):
    """A real architecture and a real tokenizer, small enough to train in seconds."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoConfig, AutoModelForCausalLM

    from sse_ray.prompts import BUILT_IN
    from sse_ray.proxy.prompt import LABELS

    tokenizer = ByteLevelBPETokenizer()
    words = (
        "gene disease phenotype underlies presents contributes which graph empty found template with fallback nothing"
    )
    instruction, *lines, ending = BUILT_IN["proxy"].splitlines()
    texts = [instruction, words, *(line.split(":")[0] for line in lines), *(f"\n{ending}{label}" for label in LABELS)]
    tokenizer.train_from_iterator(texts, 512, 1, show_progress=False, special_tokens=["<|end|>"])
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
    }
    config = AutoConfig.for_model(
        family,
        vocab_size=512,
        tie_word_embeddings=tied,
        bos_token_id=0,
        eos_token_id=0,
        pad_token_id=None,
        initializer_range=0.1,
        **sizes | shape,
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def write_job(path, graph, model):
    settings = {
        "graph": str(graph),
        "hidden_edges": 0.3,
        "rounds": 3,
        "split": {"drawn": 160},
        "matching": {"threshold": 1},
        "memory": {"share": 1, "wave": 200},
        "proxy": {"model": str(model), "scorer": "transformers"},
        "sft": {"batch": 16, "max_steps": 6, "learning_rate": 2e-3},
        "grpo": {"batch": 8, "max_steps": 6, "learning_rate": 5e-4},
        "learner": {"checkpoint_every": 3},
    }
    path.write_text(yaml.safe_dump(settings))
    return path
