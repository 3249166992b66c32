"""Made-up conversations with a bicycle workshop, put together from stock phrases."""

import random

PARTS = (
    *("chain", "saddle", "stem", "fork", "crank", "pedal", "front brake", "rear brake"),
    *("derailleur", "freewheel", "headset", "handlebar", "front wheel", "rear wheel", "mudguard"),
    *("kickstand", "dynamo", "seatpost", "cassette", "shifter", "rack", "bell", "hub", "chainring"),
)
FAULTS = (
    *("squeaks", "rattles", "creaks", "wobbles", "clicks"),
    *("grinds", "sticks", "slips", "rubs", "hums"),
)
TIMES = (
    *("when I ride uphill", "on wet mornings", "at low speed", "since last week"),
    *("after a long ride", "over cobbles", "in cold weather", "with a load on"),
)
ASKS = (
    *("What should I do?", "Is that serious?", "Can you help?", "Any advice?"),
    *("Should I bring it in?", "Can I fix it myself?", "Why is that?", "Is it safe?"),
)
CAUSES = (
    *("is usually just dry", "has probably worked loose", "may have grit inside"),
    *("is often slightly bent", "could be worn out", "tends to be badly adjusted"),
    *("might have a hairline crack", "was likely fitted too tightly"),
)
CURES = (
    *("Clean it and add a drop of oil", "Tighten both bolts by a quarter turn"),
    *("Rinse it with warm soapy water", "Take it off and grease the threads"),
    *("Check it under a bright lamp", "Loosen it, line it up and try again"),
    *("Wipe it down with a dry rag", "Swap it for a spare if you have one"),
)
OFFERS = (
    *("we can look at it on", "our mechanic is free on", "drop it off on"),
    *("book a slot for", "the workshop opens early on", "we will have new ones by"),
)
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]


def conversation(rng: random.Random) -> tuple[str, str]:
    pick = rng.choice
    part, fault = pick(PARTS), pick(FAULTS)
    return (
        f"My {part} {fault} {pick(TIMES)}. {pick(ASKS)}",
        f"A {part} that {fault} {pick(CAUSES)}. {pick(CURES)}, or {pick(OFFERS)} {pick(DAYS)}.",
    )
