"""Who a party is, as `parties show` and `alerts show` print it."""

from speculapro.workspace.parties.book import Designation
from speculapro.workspace.parties.designations import spelled
from speculapro.workspace.parties.profile import Profile, ShownDesignation


def who_it_is(profile: Profile) -> dict[str, object]:
    return {
        "name": None if profile.display_name == profile.ref else profile.display_name,
        "provider": profile.provider,
        "segment": profile.segment,
        "born": profile.birth_date,
        "nationality": profile.nationality,
        "risk rating": profile.risk_rating,
        "KYC level": profile.kyc_level,
        "designations": list(map(_designation, profile.designation_periods)),
    }


def _designation(shown: ShownDesignation) -> str:
    text = spelled(Designation(shown.name, shown.starts_at, shown.ends_at))
    asides = "; ".join(
        filter(None, (shown.source and f"source {shown.source}", "not in force" * (not shown.in_force)))
    )
    return f"{text} ({asides})" if asides else text
