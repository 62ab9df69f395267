"""When a survey was flown, as far as its pictures say."""

from datetime import datetime

from crackwatch.survey.reviewed import ReviewedSurvey


def flown_text(survey: ReviewedSurvey) -> str:
    stated = {source.id: source.setup.get("began") for source in survey.store.sources()}
    days = sorted(
        {day[:10] for each in survey.map.keyframes.values() if (day := each.telemetry.time or stated[each.source])}
    )
    if days:
        return " to ".join(dict.fromkeys([days[0], days[-1]]))
    return f"not recorded (processed {datetime.strptime(survey.store.survey_id[:8], '%Y%m%d'):%Y-%m-%d})"
