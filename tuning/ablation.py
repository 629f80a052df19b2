"""The ablation stage: every variant on the same final seeds, after a search of its own if that is asked for."""

from contextlib import nullcontext
from dataclasses import dataclass

from hcan.config import BACKBONE
from hcan.console import say
from hcan.errors import UserError
from hcan.files import digest
from hcan.folders import STUDY_FILE
from hcan.presets import HOSTS, resolve_config
from hcan.request import Request
from tuning.effects import scored_dialogues
from tuning.final import require_finished
from tuning.findings import Findings, held_out
from tuning.record import Ablation, Budget, SearchPlan, Variant
from tuning.searches import SearchLog
from tuning.selection import choose_winner
from tuning.session import Session
from tuning.space import Space, is_idle, load_space, space_file
from tuning.study import Study
from tuning.work import Job

SWITCHES = ("model.eae", "loss.adversarial")


@dataclass(frozen=True)
class Retuning:
    trials: int
    spaces: list[Space]  # one for each variant


def space_for(variant: Variant, request: Request) -> Space:
    """It starts from the untuned default, since the base config may have been tuned for the full model."""
    argument, kind, backbone = request.arguments.space, request.dataset.kind, variant.config.model.backbone
    # A part that only this variant has must not lose its keys for being off in the base.
    parts = {BACKBONE: backbone} | {key: True for key in SWITCHES if variant.changes.get(key)}
    base = request.config.updated(parts, variant.name)
    plan = Study(request.study()).state.plan if not argument and (request.study() / STUDY_FILE).exists() else None
    if plan and plan.space.base.model.backbone == backbone:
        then = plan.space.base.flat()  # that search has no range for the keys of parts that were off in it
        revived = {key for key in then if is_idle(key, then) and not is_idle(key, then | parts)}
        usual = load_space(space_file(None, kind, backbone), base, then.keys() - revived)
        space = Space(base=base, dimensions=usual.dimensions | plan.space.dimensions).fixing(request.overrides, "--set")
    else:
        space = load_space(space_file(argument, kind, backbone), base, request.overrides)
    preset = backbone if backbone in HOSTS else None
    untuned = resolve_config(preset, official=kind, default_encoder=None, overrides={BACKBONE: backbone})
    return space.starting_from(untuned).fixing(variant.changes, f"variant {variant.name}")


def ablate(
    session: Session, plan: str, variants: list[Variant], root: int, seeds: int, retuning: Retuning | None
) -> str:
    """Returns the key of the ablation, which is also that of its stage."""
    study = session.study
    scored_dialogues(held_out(study))
    variants = [it.model_copy(update={"config": study.with_encoder(it.config)}) for it in variants]
    searched = retuning and [retuning.trials, [space.searched() for space in retuning.spaces]]
    key = "ablation-" + digest([[[it.name, it.changes, it.config.key] for it in variants], root, searched])
    ablation = study.state.ablations.get(key)
    if ablation and seeds < ablation.seeds_shown:
        say(f"This ablation already has {ablation.seeds_shown} seeds, and all of them count.")
        seeds = ablation.seeds_shown
    logs = _search_logs(session, variants, root, retuning) if retuning and not ablation else []
    is_done = ablation and ablation.seeds_shown == seeds and study.state.stages[key].status == "finished"
    is_done = is_done and Findings(study, key).is_whole

    with nullcontext() if is_done else session.stage(key, "ablation", f"ablation {plan} {key[-6:]}"):
        if ablation is None:
            ablation = Ablation(plan=plan, variants=variants, root_seed=root, seeds=seeds)
            ablation = _retuned(session, ablation, logs, retuning.trials) if retuning else ablation
        _store(session, key, ablation := ablation.model_copy(update={"seeds": seeds}))
        references = [it.config for it in ablation.references]
        jobs = [
            Job(
                study.unit(it.config, seed, final=True), key, f"{it.name}, seed {seed}", weights=it.config in references
            )
            for seed in ablation.seed_list(seeds)
            for it in ablation.variants
        ]
        require_finished(session.run_jobs("ablate", jobs))
        _store(session, key, ablation.model_copy(update={"looks": sorted({*ablation.looks, seeds})}))
        study.update(headline=study.state.headline or references[0])
    return key


def _store(session: Session, key: str, ablation: Ablation) -> None:
    session.study.update(ablations=session.study.state.ablations | {key: ablation})


def _search_logs(
    session: Session, variants: list[Variant], root: int, retuning: Retuning
) -> list[tuple[SearchLog, SearchPlan]]:
    logs = []
    for variant, space in zip(variants, retuning.spaces, strict=True):
        plan = SearchPlan(space=space, seed=root, sampler="tpe", cold=False)
        log = SearchLog(session.study, digest([space.searched(), root]), variant.name)
        if (had := len(log.trials)) > retuning.trials and log.has_results:
            raise UserError(
                f"{variant.name} has already had {had} trials. For equal budgets, use --retune {had} or more."
            )
        logs.append((log, plan))
    return logs


def _retuned(session: Session, ablation: Ablation, logs: list[tuple[SearchLog, SearchPlan]], trials: int) -> Ablation:
    winners = [choose_winner(session, log, plan, Budget(trials=trials), 0) for log, plan in logs]
    variants = [
        it.model_copy(update={"config": won.config}) for it, won in zip(ablation.variants, winners, strict=True)
    ]
    ran_out = any(winner.trials < trials for winner in winners)
    return ablation.model_copy(update={"variants": variants, "retune_trials": trials, "spaces_ran_out": ran_out})
