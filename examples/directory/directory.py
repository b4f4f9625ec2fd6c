"""An agent that answers from a staff directory. It knows nothing of plangrad."""

import json

from openai import OpenAI

CLIENT = OpenAI(api_key="unused")
NAMES = "Ada Ben Cleo Dan Eva Finn Gus Hana Ivan Jade Kim Leo Mia Noah Omar Pia Rosa Sam Tess Uma"
STAFF = NAMES.split()
FACTS = {
    "phone": {name: str(4100 + 37 * n) for n, name in enumerate(STAFF)},
    "room": {name: f"{'ABC'[n % 3]}{11 + 4 * n}" for n, name in enumerate(STAFF)},
    "manager": {name: STAFF[(7 * n + 3) % len(STAFF)] for n, name in enumerate(STAFF)},
}
PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
TOOLS = [
    {"type": "function", "function": {"name": k, "description": "look it up", "parameters": PERSON}}
    for k in FACTS
]


def solve(query, base_url):
    client = CLIENT.with_options(base_url=base_url)
    messages = [
        {"role": "system", "content": "Answer from the staff directory."},
        {"role": "user", "content": query},
    ]
    for _ in range(4):
        completion = client.chat.completions.create(model="any", messages=messages, tools=TOOLS)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            name = json.loads(call.function.arguments)["name"]
            fact = FACTS[call.function.name].get(name, "No such person.")
            messages.append({"role": "tool", "tool_call_id": call.id, "content": fact})
    return ""
