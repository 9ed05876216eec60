"""An agent that reads configuration and passes it on. The first release recorded it, secrets and all."""

import os

import openai

import otelreplay

KEY = "Zq7x9" + "LmB4vT2cR8nW5kP"  # made up, like the password
PASSWORD = "Zq99vK8m" + "!Xw3#Lp9"


@otelreplay.tool
def read(path):
    return f"[db]\nport = 5432\npassword = {KEY}\n"


@otelreplay.tool
def shell(command, headers=()):
    return f"login failed for {os.environ.get('DB_PASSWORD')} today"


@otelreplay.tool
def connect(login):
    return "connected"


def main(database="shop"):
    with otelreplay.case("repair"):
        config = read("db.ini")
        question = [{"role": "user", "content": f"Is this right?\n{config}"}]
        openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=question)
        shell(f"mysql --password {config.split()[-1]} {database}", [["x-api-key", KEY]])
        connect(config.split()[-1])
    with otelreplay.case(f"run --password {KEY}"):
        # The first release redacted the slug and the key, and not the password.
        shell(f"order sk-blue-running-shoe-42 api_key={KEY} --password {KEY} {database}")


if __name__ == "__main__":
    main()
