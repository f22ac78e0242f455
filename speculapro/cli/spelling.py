"""A use case's messages, with its inputs as flags and other use cases as commands."""

from speculapro.base.errors import Action, Field, Message, spell


def for_terminal(message: Message) -> str:
    return spell(message, _typed)


def _typed(phrase: object) -> str:
    match phrase:
        case Field(name, value):
            flag = "-w" if name == "workspace" else f"--{name.replace('_', '-')}"
            return f"{flag} {value}" if value != "" else flag
        case Action(name, arguments):
            return f"`speculapro {' '.join([name, *map(_typed, arguments)])}`"
    return str(phrase)
