"""Two small public models with their trained weights, which are downloaded from Hugging Face once."""

import os
import subprocess
import sys

import pytest
import torch
from calls import applied, compiled
from support import error_of, run

pytestmark = pytest.mark.filterwarnings("ignore")
SENTENCES = ["Hi", "A graph that is never wrong.", "The quick brown fox jumps over the lazy dog. " * 20]


def folder_of(name):
    """The other tests run offline, so a process of its own downloads it."""
    files = ["*.safetensors", "config.json", "generation_config.json", "tokenizer*", "vocab*", "merges.txt"]
    source = f"import huggingface_hub as hub; print(hub.snapshot_download({name!r}, allow_patterns={files!r}))"
    online = {key: value for key, value in os.environ.items() if key != "HF_HUB_OFFLINE"}
    done = subprocess.run([sys.executable, "-c", source], env=online, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"{name} cannot be downloaded: {done.stderr.splitlines()[-1]}")
    return done.stdout.strip()


def test_one_saved_file_embeds_sentences_of_any_length():
    from transformers import AutoModel, AutoTokenizer

    folder = folder_of("sentence-transformers/all-MiniLM-L6-v2")
    done = run("fuse", f"hf:{folder}", "--pretrained", "--dynamic=batch,seq", "--save=f.pt2")
    assert "The plan is verified" in done.stdout
    assert "random" not in done.stderr
    saved, model = torch.export.load("f.pt2").module(), AutoModel.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for texts in [*([each] for each in SENTENCES), SENTENCES, ["word " * 600]]:
        tokens = tokenizer(texts, padding=True, truncation=True, return_token_type_ids=False, return_tensors="pt")
        assert error_of(saved(**tokens), dict(model(**tokens))) < 1e-4


def test_the_back_end_generates_the_same_text():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = folder_of("distilbert/distilgpt2")
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"

    def texts():
        prompts = [tokenizer(each, padding=True, return_tensors="pt") for each in (SENTENCES[1:2], SENTENCES[:2])]
        return [tokenizer.batch_decode(model.generate(**each, max_new_tokens=20, do_sample=False)) for each in prompts]

    wanted = texts()
    model.forward = compiled(model.forward)
    assert texts() == wanted
    assert all(rules.count("gelu") == 6 for rules in applied())
    assert applied()
