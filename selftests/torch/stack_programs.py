# SPDX-License-Identifier: MIT
"""Users' programs that train a tiny GPT-2 for stacks.py. Each returns its losses."""

import accelerate
import lightning
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

STEPS, BATCH = 4, 2
RATE = 0.1


def language_model(seed=0):
    torch.manual_seed(seed)
    dropouts = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    sizes = {"vocab_size": 128, "n_positions": 16, "n_embd": 64, "n_head": 2}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    return GPT2LMHeadModel(GPT2Config(n_layer=2, **sizes, **dropouts, **tokens))


def texts():
    """No two are alike, so a rank's losses depend on the other's gradients."""
    generator = torch.Generator().manual_seed(1)
    rows = torch.randint(128, (2 * STEPS * BATCH, 16), generator=generator)
    return [{"input_ids": row, "labels": row} for row in rows]


def with_trainer(_rank):
    arguments = TrainingArguments(
        "out",
        use_cpu=True,
        ddp_backend="gloo",
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        optim="sgd",
        learning_rate=RATE,
        logging_steps=1,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = Trainer(language_model(), arguments, train_dataset=texts())
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return [*losses, trainer.evaluate(texts())["eval_loss"]]


def with_accelerate(_rank):
    accelerator = accelerate.Accelerator(cpu=True)
    model = language_model()
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), RATE), DataLoader(texts(), BATCH)
    )
    losses = []
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(loss := model(**batch).loss)
        optimizer.step()
        losses += accelerator.gather(loss.detach()).tolist()
    accelerator.end_training()
    return losses


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = language_model()
        self.losses = []

    def training_step(self, batch, _index):
        loss = self.model(**batch).loss
        self.log("loss", loss, sync_dist=True)
        self.losses += self.all_gather(loss.detach()).tolist()
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), RATE)


def with_lightning(_rank):
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module := Module(), DataLoader(texts(), BATCH))
    return module.losses


def with_checkpoints(rank):
    """Saves while it trains on, then repeats those steps in a model that it loads."""

    def start(seed):
        model = fully_shard(language_model(seed), mesh=mesh)
        return model, torch.optim.SGD(model.parameters(), RATE, momentum=0.9)

    def train(model, optimizer, some):
        for batch in some:
            optimizer.zero_grad()
            (loss := model(**batch).loss).backward()
            optimizer.step()
            yield loss.item()

    def state_of(*parts):
        return dict(zip(("model", "optimizer"), get_state_dict(*parts), strict=True))

    dist.init_process_group("gloo")
    mesh = dist.init_device_mesh("cpu", (2,))
    batches = list(DataLoader(texts()[rank::2], BATCH))
    first = start(0)
    before = list(train(*first, batches[:2]))
    savers = dist.new_group(backend="gloo")
    saved = dcp.async_save(state_of(*first), checkpoint_id="out", process_group=savers)
    after = list(train(*first, batches[2:]))
    saved.result()

    second = start(1)
    dcp.load(state := state_of(*second), checkpoint_id="out")
    set_state_dict(
        *second, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    assert list(train(*second, batches[2:])) == after
    return before + after
