import random

import pytest
from lark import Lark

import formulaic_bayes as fb
from formulaic_bayes.syntax.parser import grammar, parse
from formulaic_bayes.syntax.terms import expand, written


def test_the_grammar_has_no_conflicts():
    strict = Lark(grammar(), parser="lalr", start=["program", "hypothesis"], strict=True)
    assert strict.parse("y ~ x", start="program").children


@pytest.mark.parametrize(
    ("text", "statements"),
    [
        ("y~x+z", ["y ~ x + z"]),
        ("y ~ x +\n  z  # why\n\n  # more\n  + w", ["y ~ x + z + w"]),
        ("y ~ f(x,\n z)\r\nsigma ~ g;;", ["y ~ f(x, z)", "sigma ~ g"]),
        ("prior ~ rule + prior.x", ["prior ~ rule + prior.x"]),
        ("y ~ x1..x9 + `a b` + .y + âge + 年齢", ["y ~ x1..x9 + `a b` + .y + âge + 年齢"]),
        ("y ~ I(-x**2 * 1e-3)", ["y ~ I(-x^2 * 0.001)"]),
        ("prior h[very poor; #1] = -1", ["prior h[very poor; #1] = -1"]),
        ("prior *.I(x == 1) ~ flat", ["prior *.I(x == 1) ~ flat"]),
        ("t =~ pcm(a, -b); a ~~ b", ["t =~ pcm(a, -b)", "a ~~ b"]),
    ],
)
def test_statements_print_as_they_parse(text, statements):
    program = parse(text)
    assert [str(each) for each in program.statements] == statements
    assert parse(str(program)) == program


def test_a_name_may_hold_combining_marks():
    assert parse("y ~ नाम").statements[0].right.name == "नाम"


@pytest.mark.parametrize(
    ("text", "cause", "marked"),
    [
        ("y ~ x z", "operator is missing", "z"),
        ("y ~ x % z", "no meaning", "%"),
        ("y ~ log(x", "never closed", "("),
        ("y ~ x)", "does not match", ")"),
        ("y ~ x +", "stops short", "+"),
        ("y = x", "no `~`", "="),
        ("y ~ a ~ b", "second `~`", "~"),
        ("y ~ x\nz ~ w − 1", "no meaning", "−"),
    ],
)
def test_a_syntax_error_points_at_its_place(text, cause, marked):
    with pytest.raises(fb.FormulaError, match=cause) as caught:
        parse(text)
    assert caught.value.span.text == marked
    line, carets = str(caught.value).splitlines()[1:3]
    assert line[carets.index("^")] == marked


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("a*b", "1 a b a:b"),
        ("a:b + a", "1 a a:b"),
        ("x:z + z:x", "1 x:z"),
        ("a*b - b:a", "1 a b"),
        ("0 + (a + b)*c", "a b c a:c b:c"),
        ("-1 + a/b/c", "a a:b a:b:c"),
        ("(a + b)/c", "1 a b a:b:c"),
        ("(a + b + c)^2 - a:b", "1 a b c a:c b:c"),
        ("a - 1 + 1", "1 a"),
        ("a + (b - 1)", "a b"),
        ("(x - 1)*z", "x z x:z"),
        ("(0 + a + b)^2", "a b a:b"),
        ("a + (a + b - a)", "1 a b"),
        ("I((x + z)*w) + I(x + z*w)", "1 I((x+z)*w) I(x+z*w)"),
        ("(x | a/b)", "1 (x|a) (x|a:b)"),
    ],
)
def test_terms_expand_as_in_r(right, terms):
    found = expand(parse(f"y ~ {right}").statements[0].right, None)
    assert " ".join(written(term).replace(" ", "") for term in found) == terms


def test_long_sums_parse_and_deep_nesting_is_refused():
    long = parse("y ~ " + " + ".join(f"x{n}" for n in range(1500)))
    assert len(expand(long.statements[0].right, None)) == 1501
    with pytest.raises(fb.LimitError, match="nesting"):
        parse("y ~ " + "(" * 5000 + "x" + ")" * 5000)
    with pytest.raises(fb.LimitError, match="terms"):
        expand(parse("y ~ " + "*".join(f"x{n}" for n in range(40))).statements[0].right, None)


VALID = [
    "y ~ x * a + log ( z ) + ( 1 + x | g ) ; sigma ~ b",
    "spend ~ hurdle ( probit , gamma ) + poly ( x , 2 ) + mm ( visits , var = 1 ) ; any ~ . - x",
    "count ~ poisson ( ) + offset ( z ) + C ( g , ref = 2 ) + bs ( x , df = 4 ) + I ( a == 'lo' )",
    "y | se ( z ) ~ x..z + ( x || gr ( g , by = arm , car = true ) ) ; prior g.sd ~ beta ( 2 , 1 )",
    "won ~ bernoulli ( ) + mm ( g , count , weights = [ z , 1 ] , var = 2 , stationary = false )",
]


@pytest.mark.filterwarnings("ignore::formulaic_bayes.DataWarning")
def test_mutated_formulas_compile_or_raise_our_errors(table):
    generator = random.Random(1)
    vocabulary = [
        *{word for text in VALID for word in text.split(" ")},
        "1e999",
        "0.5",
        "^",
        "/",
        ":",
    ]
    vocabulary.sort()
    compiled = 0
    for _ in range(3000):
        words = generator.choice(VALID).split(" ")
        at = generator.randrange(len(words))
        words[at : at + generator.choice([0, 1, 1, 1, 2])] = generator.sample(
            vocabulary, generator.choice([0, 1, 1, 2])
        )
        try:
            model = fb.Model(" ".join(words), table)
        except fb.Error:
            continue
        compile(model.code(), "model", "exec")
        compiled += "Priors" in str(model)
    assert compiled > 100
