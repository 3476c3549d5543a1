"""The sentences that say who leads. Every figure and name in them comes from the run."""

import math
from collections.abc import Sequence

import numpy as np

from robustsurv.benchmark.summary.board_tables import marked_here
from robustsurv.benchmark.summary.headline import headline_eps, headline_metrics
from robustsurv.benchmark.summary.ranks import complete_block, tied
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.significance import FEWEST_UNITS, PairedComparison
from robustsurv.benchmark.summary.standings import (
    Standings,
    fault_standings,
    has_fault_board,
    leading_setting,
    score_words,
    standings_at,
)
from robustsurv.benchmark.summary.threats import allowed_error, competing_sentences, error_size
from robustsurv.pages.tables import number
from robustsurv.report.columns import column_widths
from robustsurv.report.run import ReportedRun
from robustsurv.report.wording import curve_name, gap_text, in_sentence
from robustsurv.wording import counted, listed

UNDEFENDED = "baseline"
_CLIPPED = ("cox_clipped", "additive_clipped")


def answer(run: ReportedRun) -> list[str]:
    """Short paragraphs, of which the first can stand alone."""
    metric = headline_metrics(run)[0]
    figures = standings_at(run, metric, leading_setting(run, metric))
    paragraphs = _advice(run, metric, figures) if run.recommendation else _verdict(run, metric, figures)
    return [paragraph for paragraph in [*paragraphs, *competing_sentences(run)] if paragraph]


def lead_sentence(run: ReportedRun, board: Standings) -> str:
    """What stands above a board, for any choice of the switches."""
    if board.leader is None:
        return ""
    best = board.best(board.leading)
    if len(best) > 1:
        return f"{listed(best, 3)} share the lead."
    records = (
        f"Against {other}, it {_record(board, board.compared(board.leader, other))}."
        for other in _opponents(board, board.leader)
    )
    flaw = ", though it ignores the inputs" * (board.leader in run.constants)
    return _join(f"{board.leader} leads{flaw}.", *records)


def max_hazard_check(run: ReportedRun) -> str:
    """How often `max_hazard` shows a better score than real inputs were seen to reach."""
    real = next((attack for attack in ("strongest", "fgsm") if attack in run.attacks), None)
    if "max_hazard" not in run.attacks or real is None or not run.ranked_metrics or not run.attacked:
        return ""
    metric, eps = run.ranked_metrics[0], run.attacked.eps
    bound, reached = (run.comparable(Setting(name, eps), metric).mean(-1) for name in ("max_hazard", real))
    known = np.isfinite(bound) & np.isfinite(reached)
    bound, reached = bound[known], reached[known]
    gaps = (bound - reached) * (1 if run.higher_is_better(metric) else -1)
    flattered = gaps[(gaps > 0) & ~tied(bound, reached)]
    if len(flattered) == 0:
        return ""
    return (
        f"It misleads here: at eps {eps:g} its {in_sentence(run, metric)} looks better than what "
        f"{real} reached with real inputs in {len(flattered)} of {len(gaps)} pairs of dataset and method, "
        f"by a median of {number(float(np.median(flattered)))}."
    )


def _verdict(run: ReportedRun, metric: str, figures: Standings) -> list[str]:
    setting, eps = figures.leading, headline_eps(run)
    label = score_words(run, setting, in_sentence(run, metric))
    scored = [method for method in figures.methods if not math.isnan(figures.mean(setting, method))]
    if not scored:
        return [f"This run has no {label}.", *figures.notes]
    constants = run.constants
    leaders = figures.best(setting, among=(method for method in scored if method not in constants))
    leader = (leaders or scored)[0]
    score = number(figures.mean(setting, leader))
    if len(run.datasets) > 1:
        score += f", as the mean of {counted(len(figures.block.datasets), 'dataset')}"
    threat = f"At eps {eps:g}, {allowed_error(run, eps)}." if eps else ""
    fall = _join(threat, _fall(run, figures, leader, metric))
    if not leaders or len(scored) == 1:
        return [f"For {leader}, the {label} is {score}.", fall]
    several = len(leaders) > 1
    claim = f"{listed(leaders)} {'share' if several else 'has'} the best {label}: {score}."
    if constant := next((method for method in figures.best(setting) if method in constants), None):
        claim = (
            f"No model has a better {label} than one that ignores the inputs "
            f"({number(figures.mean(setting, constant))}). Of the others, {listed(leaders)} "
            f"{'do' if several else 'does'} best, with {score}."
        )
    if UNDEFENDED in scored and leader != UNDEFENDED:
        fall = _join(fall, _fall(run, figures, UNDEFENDED, metric))
    return [
        claim,
        fall,
        _join(_against_constant(run, leader, metric), *_other_leaders(run, figures, leader)),
        _join(
            *_against_others(figures, leader, [*run.references, *marked_here(run)]),
            _main_source(figures, leader),
        ),
        _on_faults(run, metric, leader) if has_fault_board(run, metric) else "",
    ]


def _on_faults(run: ReportedRun, metric: str, other_leader: str) -> str:
    board = fault_standings(run, metric)
    if board.leader is None:
        return ""
    label = score_words(run, board.leading, in_sentence(run, metric))
    lead = f"On faulty records, {board.leader} has the best {label}: "
    lead += f"{number(board.mean(board.leading, board.leader))}."
    rivals = [other_leader, *_CLIPPED, *marked_here(run)]
    return _join(lead, *_against_others(board, board.leader, rivals))


def _against_others(board: Standings, leader: str, rivals: Sequence[str]) -> list[str]:
    """A sentence on the next method and on each of the `rivals`."""
    sentences: list[str] = []
    for other in _opponents(board, leader, rivals):
        found = board.compared(leader, other)
        gap = "" if math.isnan(found.mean_gap) else f", with a mean gap of {gap_text(found.mean_gap)}"
        gap += f" ({gap_text(found.low)} to {gap_text(found.high)})" * math.isfinite(found.high)
        sentences.append(f"Against {other}, {'it' if sentences else leader} {_record(board, found)}{gap}.")
    return sentences


def _opponents(board: Standings, leader: str, rivals: Sequence[str] = ()) -> list[str]:
    """The next method and the `rivals`, in the board's order. With SAWAR untuned comes SAWAR tuned."""
    others = [name for name in board.methods if name != leader and name in board.block.methods]
    named = {*others[:1], *rivals}
    return [name for name in others if name in named or (name == "sawar_tuned" and "sawar" in named)]


def _record(board: Standings, found: PairedComparison) -> str:
    wins = f"wins on {found.wins} of {counted(found.datasets, board.paired_by)}"
    return f"{wins} and loses on {found.losses}" if found.losses else wins


def _main_source(board: Standings, leader: str) -> str:
    """Names a dataset that gives most of the lead over the next method, and twice an even share."""
    block = board.block
    if leader != board.leader or len(block.datasets) < FEWEST_UNITS:
        return ""
    runner_up = board.methods[1]
    with np.errstate(invalid="ignore"):
        leads = block.losses[:, block.methods.index(runner_up)] - block.losses[:, block.methods.index(leader)]
    share = leads.max() / leads.sum() if np.isfinite(leads).all() and not tied(leads.sum(), 0) else 0
    if share <= max(1 / 2, 2 / len(leads)):
        return ""
    return (
        f"{'All' if share >= 1 else f'{share:.0%}'} of its lead over {runner_up} comes from "
        f"{block.datasets[leads.argmax()]}, and the median gap is "
        f"{gap_text(board.compared(leader, runner_up).median_gap)}."
    )


def _advice(run: ReportedRun, metric: str, figures: Standings) -> list[str]:
    assert run.recommendation is not None
    method, dataset, eps = run.recommendation["method"], run.datasets[0], headline_eps(run)
    if not run.recommendation.get("beats_ignoring_inputs", True):
        verdict, _, cause = run.recommendation["reason"].partition(". ")
        return [f"{verdict}.", cause]
    opening = [f"Use {method}.", run.recommendation["reason"]]
    if method not in run.methods:
        return opening
    description = run.descriptions.get((dataset, method), {})
    band = next((band for band in description.get("bands", ()) if band["eps"] == description["eps"]), None)
    movement = []
    if band:
        movement.append(
            f"When {allowed_error(run, band['eps'])}, a patient's predicted {curve_name(run, dataset)} stays "
            f"inside a guaranteed band that is {100 * band['width']:.1f} percentage points wide, on average "
            f"over patients and up to time {description['times'][-1]:g}."
        )
    if any((description.get("columns") or {}).values()):
        widths = column_widths(run, dataset)[method]
        movement.append(
            f"Errors in {widths.index[0]} matter most: alone they give {widths.iloc[0]:.1f} points."
        )
    scores = [_fall(run, figures, method, metric)]
    if eps and not (band and band["eps"] == eps):
        scores.insert(0, f"Suppose that {allowed_error(run, eps)}.")
    source = (
        f"The figures here and in the tables come from fits to the benchmark's splits, on their "
        f"{run.parameters['scoring']['rows']} rows. The choice rests on other scores."
    )
    return [*opening, source, _join(*movement), _join(*scores)]


def _other_leaders(run: ReportedRun, figures: Standings, leader: str) -> list[str]:
    sentences = []
    for setting in run.settings:
        if setting.attack in ("clean", "certified") and setting != figures.leading:
            best = figures.best(setting)
            if len(best) == 1 and leader not in best:
                score = number(figures.mean(setting, best[0]))
                sentences.append(f"The best {score_words(run, setting)} is {score}, by {best[0]}.")
    return sentences


def _fall(run: ReportedRun, figures: Standings, method: str, metric: str) -> str:
    """A method's clean score, its typical one, and what is known of its worst case."""
    datasets = complete_block(run, figures.leading, metric).datasets
    means = {  # a mean over other datasets would not compare
        setting.attack: figures.mean(setting, method)
        for setting in run.settings
        if complete_block(run, setting, metric).datasets == datasets
    }
    known = {attack: number(mean) for attack, mean in means.items() if not math.isnan(mean)}
    clauses = [f"{known['clean']} with the inputs as recorded"] if "clean" in known else []
    if run.typical_attack and run.typical_attack in known:
        clauses.append(f"{known[run.typical_attack]} under random errors")
    if {"strongest", "certified"} <= known.keys() and run.has_bracket(metric):
        low, high = (known[end] for end in sorted(("certified", "strongest"), key=means.__getitem__))
        clauses.append(f"{low if low == high else f'between {low} and {high}'} in the true worst case")
    elif attack := next((attack for attack in run.worst_case_attacks if attack in known), None):
        clauses.append(f"{known[attack]} under the {attack} attack")
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return f"The {in_sentence(run, metric)} of {method} is {', '.join(clauses)}." if clauses else ""


def _beats(run: ReportedRun, setting: Setting, method: str, metric: str) -> bool | None:
    """Whether a method's mean score is better than that of ignoring the inputs; None if either lacks one."""
    if run.constant is None:
        return None
    block = complete_block(run, setting, metric, (method, run.constant))
    if len(block.methods) < 2 or not block.datasets or block.higher_is_better is None:
        return None
    own, constant = block.losses.mean(axis=0)
    return bool(own < constant and not tied(own, constant))


def _against_constant(run: ReportedRun, method: str, metric: str) -> str:
    """Up to which eps a method is worth more than ignoring the inputs."""
    if run.constant in (None, method) or not run.attacked:
        return ""
    attack = run.attacked.attack
    beats = [_beats(run, Setting(attack, eps), method, metric) for eps in run.eps]
    if None in beats:
        return ""
    rival = f"{run.constant}, which ignores the inputs"
    if not beats[0]:
        return f"Even with the least error tried, {method} does no better than {rival}."
    lead = f"Under the {attack} attack, {method} stays ahead of {rival},"
    if all(beats):
        largest = "tried" if run.eps[-1] == run.listed_eps[-1] else "shown here"
        return f"{lead} up to {error_size(run, run.eps[-1])}, the largest error {largest}."
    held, lost = run.eps[beats.index(False) - 1], run.eps[beats.index(False)]
    reach = f"up to {error_size(run, held)}" if held else "without error"
    return f"{lead} {reach}, but not at {error_size(run, lost)}."


def _join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
