"""A study whose replies try to break the two pages."""

from tests import scripted
from tests.conftest import cli, served_study

SCRIPT = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'> <!--"


HEBREW = "שלום, מה שלומך היום?"


def hostile_study(server):
    def arm(model, messages):
        prompt = messages[-1]["content"]
        return (
            scripted.arm(model, messages)
            if "good" in model
            else f"{HEBREW}\n😀 \ufffd {SCRIPT}"
            if "1" in prompt
            else f"{SCRIPT} {prompt}"
        )

    server.arm = arm
    written = served_study(server, count=24, name="m-good-vs-m-poor")
    cli("run", "study.yaml")
    return written
