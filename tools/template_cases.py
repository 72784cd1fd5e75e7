"""The conversations that compare_templates.py renders, as an OpenAI client would send them."""

import json
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, Any]


@dataclass
class Case:
    name: str
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    add_generation_prompt: bool = True
    # A faithful prompt holds each of these lists of words in order.
    marks: list[list[str]] = field(default_factory=list)
    # The same conversation for templates that lose a mark or refuse, as docs/prompts.md describes.
    fallbacks: list[list[Message]] = field(default_factory=list)


def system(content: str) -> Message:
    return {"role": "system", "content": content}


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant(content: str, **members: Any) -> Message:
    return {"role": "assistant", "content": content, **members}


def call(number: int, name: str, **arguments: Any) -> Message:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def result(answered: Message, content: str) -> Message:
    name = answered["function"]["name"]
    return {"role": "tool", "content": content, "name": name, "tool_call_id": answered["id"]}


def tool(name: str, description: str, required: list[str], **properties: Any) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


WEATHER = tool(
    "weather",
    'Tells whether a<b & c\'s é/ü "rain".',
    ["town"],
    town={"type": "string", "description": "The town."},
    days={"type": "integer", "description": "How many days.", "default": 3},
    unit={"type": "string", "enum": ["C", "F"], "description": "The unit."},
)
BOOKING = tool(
    "book",
    "Books a trip.\nAsk first.",
    ["stops", "budget"],
    stops={"type": "array", "items": {"type": "string"}, "description": "In order."},
    budget={"type": "number", "minimum": 0.1, "description": "In euros."},
    guest={"type": "object", "properties": {"age": {"type": "integer"}}, "description": "Who."},
    quiet={"type": "boolean", "description": "No music."},
)
OPTIONAL = tool("note", "Notes.", [], text={"anyOf": [{"type": "string"}, {"type": "null"}]})
TOOLS = [WEATHER, BOOKING]

RULE, LATER_RULE = "Be brief.", "Use metres."
QUESTION, ANSWER, FOLLOW_UP = "Is it wet?", "It is dry.", "And later?"
ODD_TEXT = ' \n "é" \\ {{ x }} <b>&\t\U0001f600\u00a0\n'
ASK, REPLY, ASK_AGAIN = user(QUESTION), assistant(ANSWER), user(FOLLOW_UP)
THOUGHT_REPLY = assistant(ANSWER, reasoning_content="\nI look outside.\n")

FIRST_CALL = call(1, "weather", town="Tromsø", days=2)
SECOND_CALL = call(
    2, "book", stops=["Bergen", 'O"x\n'], budget=0.1, guest={"age": None}, quiet=True
)
FIRST_RESULT, SECOND_RESULT = result(FIRST_CALL, '{"fog": "é\\n"}'), result(SECOND_CALL, "42")
FIRST_STEP = [assistant("", tool_calls=[FIRST_CALL]), FIRST_RESULT]
SECOND_STEP = [assistant("", tool_calls=[SECOND_CALL]), SECOND_RESULT]
THOUGHT_STEP = [assistant("", tool_calls=[FIRST_CALL], reasoning_content="I ask."), FIRST_RESULT]


def joined(*paragraphs: str) -> str:
    return "\n\n".join(paragraphs)


def under_rule(name: str, rest: list[Message], **members: Any) -> Case:
    """A conversation that opens with a system turn and the question."""
    case = Case(name, [system(RULE), ASK, *rest], **members)
    case.marks.append([RULE])
    case.fallbacks.append([user(joined(RULE, QUESTION)), *rest])
    return case


PLAIN_CASES = [
    Case("one turn", [ASK]),
    Case("odd text", [user(ODD_TEXT), assistant(ODD_TEXT), user(ODD_TEXT)]),
    Case("no reply asked", [ASK, REPLY], add_generation_prompt=False),
    Case("two users in a row", [ASK, ASK_AGAIN], marks=[[QUESTION, FOLLOW_UP]]),
    Case("two replies in a row", [ASK, assistant("Hm."), REPLY, ASK_AGAIN], marks=[[ANSWER]]),
    Case("reply first", [REPLY, ASK], fallbacks=[[user(""), REPLY, ASK]]),
    Case("reasoning", [ASK, THOUGHT_REPLY, ASK_AGAIN]),
    Case("reasoning last", [ASK, THOUGHT_REPLY], add_generation_prompt=False),
    Case("inline reasoning", [ASK, assistant("<think>\nHm.\n</think>\n\nDry."), ASK_AGAIN]),
    Case("thinking off", [ASK], variables={"enable_thinking": False, "reasoning_effort": "low"}),
    Case("thinking on", [ASK, REPLY, ASK_AGAIN], variables={"enable_thinking": True}),
]

SYSTEM_CASES = [
    under_rule("system", []),
    Case("system alone", [system(RULE)], marks=[[RULE]], fallbacks=[[user(RULE)]]),
    under_rule("system and history", [REPLY, ASK_AGAIN]),
    Case(
        "two system turns",
        [system(RULE), system(LATER_RULE), ASK],
        marks=[[RULE, LATER_RULE]],
        fallbacks=[
            [system(joined(RULE, LATER_RULE)), ASK],
            [user(joined(RULE, LATER_RULE, QUESTION))],
        ],
    ),
    Case(
        "later system turns",
        [ASK, system(RULE), REPLY, system(LATER_RULE), ASK_AGAIN],
        marks=[[QUESTION, RULE, ANSWER, LATER_RULE]],
        fallbacks=[[user(joined(QUESTION, RULE)), REPLY, user(joined(LATER_RULE, FOLLOW_UP))]],
    ),
]

TOOL_CASES = [
    Case("tools", [ASK], TOOLS),
    Case("tool with anyOf", [ASK], [OPTIONAL]),
    under_rule("system and tools", [], tools=TOOLS),
    Case("call", [ASK, *FIRST_STEP], TOOLS, marks=[["Tromsø"]]),
    Case("two steps", [ASK, *FIRST_STEP, *SECOND_STEP], TOOLS, marks=[["Tromsø", "Bergen"]]),
    Case("call with reasoning", [ASK, *THOUGHT_STEP], TOOLS, marks=[["Tromsø"]]),
    Case(
        "finished loop", [ASK, *THOUGHT_STEP, THOUGHT_REPLY, ASK_AGAIN], TOOLS, marks=[["Tromsø"]]
    ),
    Case(
        "call with a preamble",
        [ASK, assistant("One moment.", tool_calls=[FIRST_CALL]), FIRST_RESULT],
        TOOLS,
        marks=[["Tromsø"]],
        fallbacks=[[ASK, assistant("One moment."), *FIRST_STEP]],
    ),
    Case(
        "parallel calls",
        [ASK, assistant("", tool_calls=[FIRST_CALL, SECOND_CALL]), FIRST_RESULT, SECOND_RESULT],
        TOOLS,
        marks=[["Tromsø", "Bergen"]],
        fallbacks=[[ASK, *FIRST_STEP, *SECOND_STEP]],
    ),
    Case(
        "system turn after a result",
        [ASK, *FIRST_STEP, system(RULE), REPLY, ASK_AGAIN],
        TOOLS,
        marks=[["Tromsø"], [QUESTION, RULE, ANSWER]],
        fallbacks=[
            [ASK, *FIRST_STEP, user(RULE), REPLY, ASK_AGAIN],
            [
                ASK,
                FIRST_STEP[0],
                result(FIRST_CALL, joined(FIRST_RESULT["content"], RULE)),
                REPLY,
                ASK_AGAIN,
            ],
        ],
    ),
    Case(
        "user after a result",
        [ASK, *FIRST_STEP, ASK_AGAIN],
        TOOLS,
        marks=[["Tromsø"], [FOLLOW_UP]],
        fallbacks=[
            [ASK, FIRST_STEP[0], result(FIRST_CALL, joined(FIRST_RESULT["content"], FOLLOW_UP))]
        ],
    ),
    under_rule("system and call", FIRST_STEP, tools=TOOLS, marks=[["Tromsø"]]),
]

for tool_case in TOOL_CASES:
    if FIRST_RESULT in tool_case.messages:
        tool_case.marks.append(["fog"])

CALL_CASE = next(case for case in TOOL_CASES if case.name == "call")
CASES = PLAIN_CASES + SYSTEM_CASES + TOOL_CASES
