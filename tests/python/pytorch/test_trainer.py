"""Hugging Face's Trainer trains, saves and resumes with our AdamW."""

import pytest
import torch

from serried.torch import AdamW

transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")


def trained(folder, dtype, device, checkpoint=None):
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_positions": 16, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).to(dtype)
    texts = (torch.arange(16) + torch.arange(48)[:, None]) % 32
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=20,
        save_steps=10,
        logging_steps=1,
        learning_rate=0.01,
        use_cpu=device == "cpu",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": text, "labels": text} for text in texts],
        optimizer_cls_and_kwargs=(AdamW, {"lr": 0.01, "rounding": "stochastic", "ema_decay": 0.9}),
    )
    trainer.train(resume_from_checkpoint=checkpoint)
    averages = [state["ema"] for state in trainer.optimizer.state_dict()["state"].values()]
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return losses, list(model.parameters()), averages


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, backend, dtype):
    losses, *unbroken = trained(tmp_path / "first", dtype, backend.torch_device)
    assert losses[-1] < 0.9 * losses[0]
    checkpoint = str(tmp_path / "first" / "checkpoint-10")
    _, *resumed = trained(tmp_path / "second", dtype, backend.torch_device, checkpoint)
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
