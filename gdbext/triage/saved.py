"""Saved reports and results of triage, as input to a triage."""

from __future__ import annotations

import re
from typing import Any

from gdbext.errors import Error
from gdbext.model import SCHEMA, Report, Site
from gdbext.noise import NO_NOISE, Noise
from gdbext.reports.evidence import refingerprint
from gdbext.reports.saved import check_schema, from_json, parse_json, report_from
from gdbext.triage.model import Group, Sighting, Triage, Wanted, failure
from gdbext.triage.sample import fingerprint_of_sample
from gdbext.triage.single import group_of

RESULT_KEYS = {"crash", "fingerprint", "groups", "failed", "exited"}
ID = re.compile(r"[0-9a-f]{16}")


def _with_sites(group: Group, site: Site | None) -> Group:
    """An older result, or the collector's, shows the site of only the dumps like its example."""
    exact = group.members[0].exact
    return group._replace(
        sites=(Sighting.unjudged(site or Site()), Sighting.unjudged(Site())),
        members=tuple(each._replace(site=int(each.exact != exact)) for each in group.members),
    )


def _saved_triage(document: dict[str, Any], path: str, wanted: Wanted) -> Triage:
    triage = from_json(Triage, document)
    groups = []
    for group, saved in zip(triage.groups, document["groups"]):
        indices = range(len(group.call_paths))
        id = saved.get("fingerprint", group.id)  # a collector's bug may have an id of its own
        if not (
            ID.fullmatch(id)
            and group.members
            and id == group.example.fingerprint.id
            and all(member.call_path in indices for member in group.members)
            and all(member.site in (range(len(group.sites)) or [None]) for member in group.members)
        ):
            raise ValueError(f"the group {group.id[:40]!r} is damaged")
        fingerprint_of_sample(group.sample, NO_NOISE)  # raises if the engine cannot take it
        example = report_from(saved["example"], path, *wanted)
        again = refingerprint(example, NO_NOISE)
        site = example.fingerprint.site or again.fingerprint.site
        whole = group if group.sites else _with_sites(group, site)
        groups.append(whole._replace(id=id, example=example))
    return Triage(SCHEMA, tuple(groups), triage.failed)


def _saved_report(document: dict[str, Any], path: str, wanted: Wanted, noise: Noise) -> Report:
    saved = report_from(document, path, *wanted)
    again = refingerprint(saved, noise)
    # With no rules here, those under which it was made are the better ones.
    keeps_id = noise == NO_NOISE and saved.fingerprint.version == again.fingerprint.version
    report = saved if keeps_id and ID.fullmatch(saved.fingerprint.id) else again
    if not ID.fullmatch(report.fingerprint.id):
        raise ValueError("its id is damaged")
    site = report.fingerprint.site or again.fingerprint.site
    return report._replace(fingerprint=report.fingerprint._replace(site=site))


def _is_result(record: dict[str, Any]) -> bool:
    """Of any version, whole or not."""
    schema = record.get("schema")
    if type(schema) is int and (schema > SCHEMA or RESULT_KEYS & record.keys()):
        return True
    is_triage = all(isinstance(record.get(key), list) for key in ("groups", "failed"))
    return is_triage or ("fingerprint" in record and isinstance(record.get("threads"), list))


def _holds_result(document: Any) -> bool:
    """At any depth, as after `jq --slurp`."""
    waiting = [document]
    for each in waiting:
        if isinstance(each, dict) and _is_result(each):
            return True
        waiting += each.values() if isinstance(each, dict) else each if type(each) is list else ()
    return False


def examine_saved(content: bytes, path: str, wanted: Wanted, noise: Noise) -> Triage | None:
    parsed = parse_json(content, path)
    if not _holds_result(parsed):
        return None
    document = check_schema(parsed, path)
    try:
        if "groups" in document or "failed" in document:
            return _saved_triage(document, path, wanted)
        if "exited" in document:
            signal = document["exited"]["signal"]
            return (
                failure(path, f"reports a {signal}, but has no stack trace; triage its core")
                if signal
                else None
            )
        return Triage(SCHEMA, (group_of(_saved_report(document, path, wanted, noise), path),), ())
    except (ValueError, TypeError, KeyError) as error:
        raise Error(f"is not a result of gdbext ({error}); save it again") from None
