"""An agent whose ordinary data looks like secrets. The first release recorded it as a fixture."""

import openai

import otelreplay

SKU = "sk-blue-running-shoe-42"
TOKEN = "Zq7" + "x9Lm" * 6  # made up


@otelreplay.tool
def stock(sku):
    return {"sku": sku, "left": 3, "sheet": "https://shop.test/get?key=sheets/2024/shoe.pdf"}


@otelreplay.tool
def charge(authorization, pre_authorization, note, api_key):
    return "charged"


def main(left=3):
    with otelreplay.case("order"):
        stock(SKU)
        question = [{"role": "user", "content": f"Describe {SKU}; {left} are left."}]
        openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=question)
        charge("approved", 50, "moved to basic plan-2024", TOKEN)
    for sku in (SKU, "sk-red-running-shoe-38"):
        with otelreplay.case(f"stock of {sku}, size {sku[-2:]}"):
            stock(sku)


if __name__ == "__main__":
    main()
