import pytest

from featuregap_rag.calibrate.graders import make_grader
from tests.support import QUESTION, RIGHT

WHICH = "Which is older, the Curlew or the Avocet?"


@pytest.mark.parametrize(
    ("question", "answer", "references", "verdict"),
    [
        (QUESTION, RIGHT, ["1998"], "right"),
        (QUESTION, "In 1989.", ["1998"], "wrong"),
        (QUESTION, "In 19980.", ["1998"], "wrong"),
        (QUESTION, "On March 3rd, 1998.", ["1998-03-03"], "right"),
        (QUESTION, "On 4 March 1998.", ["3 March 1998"], "wrong"),
        ("How many?", "Twenty-two boats.", ["22"], "right"),
        ("How many?", "1,500,000", ["1.5 million"], "right"),
        ("Is the Curlew electric?", "The Curlew is not electric.", ["no"], "right"),
        ("Is the Curlew electric?", "Yes, it is.", ["no"], "wrong"),
        (WHICH, "The Curlew is older than the Avocet.", ["the Curlew"], "right"),
        (WHICH, "The Avocet is older than the Curlew.", ["the Curlew"], "wrong"),
        ("Where does it sail from?", "From KETTLE quay.", ["Heron Island", "Kettle Quay"], "right"),
        ("Where does it sail from?", "From Rope Quay.", ["Kettle Quay"], "wrong"),
        (QUESTION, "It was not built in 1998", ["1998"], "wrong"),
        (QUESTION, "It wasn't built in 1998, but in 1989.", ["1998"], "wrong"),
        (QUESTION, "Not in 1989 but in 1998.", ["1998"], "right"),
        (QUESTION, "It was not finished until 1998.", ["1998"], "right"),
        (QUESTION, "1998 is incorrect.", ["1998"], "wrong"),
        (QUESTION, "In 1998 or 2001.", ["1998"], "wrong"),
        ("Where does it sail from?", "It never sails from Kettle Quay.", ["Kettle Quay"], "wrong"),
        ("Where does it not stop?", "It does not stop at Kettle Quay.", ["Kettle Quay"], "right"),
        ("What about floods?", "They are covered.", ["not covered"], "wrong"),
        ("What about floods?", "They are not covered.", ["not covered"], "right"),
        ("Is the Curlew electric?", "Bananas are yellow", ["yes"], "wrong"),
        ("Is the Curlew electric?", "Bananas are not blue.", ["no"], "wrong"),
        ("Is the Curlew electric?", "The Curlew is an electric boat.", ["yes"], "right"),
        ("Is the Curlew electric?", "The Curlew carries 140 passengers.", ["yes"], "wrong"),
        ("Is the Curlew electric?", "It is not.", ["no"], "right"),
        ("Does the Curlew carry 240 people?", "The Curlew carries 140 people.", ["no"], "right"),
        ("How many decks has it?", "It has three decks [2].", ["2"], "wrong"),
        (QUESTION, "<think>Perhaps 1998?</think>In 1989.", ["1998"], "wrong"),
        (QUESTION, "I'm not sure, maybe 1875.", ["1998"], "wrong"),
        (QUESTION, RIGHT, [], "wrong"),
        (QUESTION, "The context does not say.", [], "not_attempted"),
        (QUESTION, "I don't know.", ["1998"], "not_attempted"),
    ],
)
def test_matching(question, answer, references, verdict):
    assert make_grader("match").grade(question, answer, references) == verdict


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        ("这艘渡轮是在哪里建造的？", "奥斯特船厂", "它是在奥斯特船厂建造的。", "它是在奥斯本船厂建造的。"),
        ("这艘渡轮是在哪里建造的？", "奥斯特船厂", "在奥斯特建造。", "在贝尔格船厂建造。"),
        ("她毕业于哪所学校？", "北京大学", "她毕业于北京大学。", "她毕业于南京大学，后来搬到了北方。"),
        ("船长是谁？", "王小明", "船长是王小明先生。", "船长是王小红。"),
        ("卸货由谁负责？", "买方", "卸货由买方负责。", "卸货由卖方负责。"),
        ("补贴是多少？", "162元", "共162元，没有超过上限。", "补贴不是162元。"),
        ("显示器能带回家吗？", "能", "可以带回家，不用登记。", "显示器不能带回家。"),
        ("光盘可以投进还书箱吗？", "不可以", "不行，还书箱只收图书。", "光盘可以投进还书箱，不必排队。"),
        ("彼女はどこで学びましたか？", "東京大学", "彼女は東京大学で学びました。", "彼女は京都大学で学びました。"),
        ("Wer hat die Fähre entworfen?", "Anna Ostermann", "Ostermann hat sie entworfen.", "Das war Anna Berger."),
        (
            "Wann wurde die Fähre gebaut?",
            "1987",
            "Sie wurde 1987 gebaut, nicht früher.",
            "Sie wurde nicht 1987 gebaut.",
        ),
        ("Darf ich meinen Hund mitnehmen?", "ja", "Ihr Hund darf mit.", "Die Fähre legt jeden Morgen um acht Uhr ab."),
        ("Паром ходит зимой?", "нет", "Зимой паром не ходит.", "Билеты в кассе на причале не продаются."),
        ("¿Dónde estudió la capitana?", "Universidad de Sevilla", "En Sevilla.", "En la Universidad de Granada."),
    ],
)
def test_matching_in_other_languages(question, reference, right, wrong):
    verdicts = [make_grader("match").grade(question, answer, [reference]) for answer in (right, wrong)]
    assert verdicts == ["right", "wrong"]


def test_an_entailment_model_sees_through_a_paraphrase():
    grader, question = make_grader("entailment"), "What happens to sailings in a storm?"
    verdicts = [
        grader.grade(question, answer, ["They are cancelled."])
        for answer in ("They are called off.", "They go ahead as usual.", "I don't know.")
    ]
    assert verdicts == ["right", "wrong", "not_attempted"]
