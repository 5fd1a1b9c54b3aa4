"""The GPU benchmark's logic, and with it the real learner in bf16, on the CPU with a tiny shape."""

from dataclasses import replace

import pytest

from benchmarks.gpu import Case, run_cases

SHAPE = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE |= {"num_hidden_layers": 2, "vocab_size": 1000, "tie_word_embeddings": True}
TINY = Case(SHAPE, trees=8, settings={"micro_batch_tokens": 256}, device="cpu")
ABSENT = ("ray", "pyarrow", "platformdirs", "xxhash", "litellm", "vllm", "faiss")


def test_bf16_equals_the_plain_pass_without_our_other_dependencies_and_a_failure_loses_one_case(
    tmp_path, monkeypatch, capfd
):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    cases = {
        "broken": TINY.given(offload="elsewhere"),
        "full": replace(TINY, saves=True),
        "lora": TINY.given(lora_rank=4, offload="optimizer"),
    }
    results = run_cases(cases, tmp_path)
    assert results.pop("broken")["failed"].startswith("ValidationError")
    for figures in results.values():
        assert "failed" not in figures, figures["failed"]
        assert 0 < figures["score_error"] < 0.01
        assert 0 < figures["gradient_error"] < 0.03
    full = results["full"]
    assert full["vs_plain"] == pytest.approx(full["plain_s"] / full["update_s"])
    assert "restore_s" in full
    assert "full: checkpoint_gb = " in capfd.readouterr().out
