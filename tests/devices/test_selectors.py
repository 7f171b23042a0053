import pytest

from moksu.devices.selectors import DeviceProblem, accepts, check_selector
from tests.devices.builders import ATTRIBUTES as A
from tests.devices.builders import NVIDIA, device, node_devices

(GPU,) = node_devices(
    [
        device(
            "gpu-0",
            memory="80Gi",
            model="NVIDIA H100",
            index=0,
            mig=False,
            cuda={"version": "9.0.0"},
            **{"pci.example.com/root": "a"},
        )
    ]
)
MEMORY = f"device.capacity['{NVIDIA}'].memory"
TEN = "[0,1,2,3,4,5,6,7,8,9]"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"device.driver == '{NVIDIA}' && {A}.index == 0 && !{A}.mig", True),
        (f"{A}.model.lowerAscii().matches('^.+h100$')", True),
        ("device.attributes['pci.example.com'].root == 'b'", False),
        (f"{MEMORY} == quantity('81920Mi')", True),
        (f"{MEMORY}.compareTo(quantity('80G')) > 0", True),
        (f"{MEMORY}.sub(quantity('79Gi')).add(1).asInteger() == 1073741825", True),
        (f"{MEMORY}.isLessThan(quantity('40Gi'))", False),
        (f"{A}.cuda.isGreaterThan(semver('9.0.0-rc.1')) && {A}.cuda.major() == 9", True),
        (f"{A}.cuda.isLessThan(semver('v10', true))", True),
        ("isSemver('1.0') || isQuantity('1Gb')", False),
        (f"cel.bind(gpu, {A}, gpu.?absent.orValue(1) == 1)", True),
        ("has(device.attributes['other.example.com'].model)", False),
        ("'other.example.com' in device.attributes && device.attributes['other.example.com'].x == 1", False),
        (" || ".join(f"{A}.index == {number}" for number in range(60, -1, -1)), True),
    ],
)
def test_a_selector_gives_the_answer_of_kubernetes(expression, expected):
    assert accepts(expression, GPU) is expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (f"{A}.absent == 1", "absent"),
        (f"{A}.model", "H100"),
        (f"{MEMORY}.isLessThan(quantity('lots'))", "not a quantity"),
        (f"{MEMORY}.isLessThan(semver('1.0.0'))", "expected a quantity"),
        ("".join(f"{TEN}.all(v{depth}, " for depth in range(9)) + "true" + ")" * 9, "budget"),
    ],
)
def test_a_selector_that_fails_on_a_device_says_why(expression, cause):
    with pytest.raises(DeviceProblem, match=f"fails on a device of {NVIDIA}: .*{cause}"):
        accepts(expression, GPU)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("device.driver ==", "Syntax error"),
        ("gpu.driver == 'a'", "undeclared reference"),
        ("1", "not true or false"),
        ("true || " * 2000 + "true", "longer than"),
        ("cel.bind(a, 'x', " + "cel.bind(a, a + a, " * 9 + "a == ''" + ")" * 10, "at most 6"),
        ("'aa'.replace('a', 'aa') == ''", "replace"),
        ('[1, 2].all(n, quantity("9' + "\ufffd" * 24 + "\\" + "\ufffd" * 40 + 'k").asInteger() > n)', "rror"),
    ],
    ids=range(7),
)
def test_a_selector_that_does_not_compile_is_named(expression, cause):
    with pytest.raises(DeviceProblem, match=f"does not compile: .*{cause}") as refusal:
        check_selector(expression)
    assert expression[:30] in str(refusal.value)
