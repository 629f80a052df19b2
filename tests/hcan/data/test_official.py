import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from hcan.data.columns import Reading
from hcan.data.conversations import Reader
from hcan.data.dataset import Dataset
from hcan.data.official import RELEASES, recognise, release_tables
from hcan.errors import UserError

MELD = """Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID
1,"Well, it’s late.",Ann,sadness,negative,0,0
2,None,NA,neutral,neutral,0,10
3,Is it?,Ann and Bo,surprise,negative,0,2
4,Hello!,Bo,joy,positive,2,0
"""
EMORYNLP = """Utterance,Speaker,Emotion,Scene_ID,Utterance_ID,Season,Episode
Tea.,"['Ann Lee', 'Bo']",Neutral,1,1,1,11
Yes!,"[""Cy O'Neil""]",Joyful,1,2,1,11
No.,['Bo'],Mad,1,1,11,1
"""


def write_release(data_dir, name, content):
    (data_dir / name).mkdir(parents=True, exist_ok=True)
    for file in RELEASES[name].checksums:
        (data_dir / name / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return data_dir


def load_release(release, data_dir):
    return Reader(release_tables(release, data_dir, Reading()), Reading(), release.name).read().content


def load(tmp_path, name, content):
    return load_release(RELEASES[name], write_release(tmp_path, name, content))


def test_meld_ids_restart_in_each_split_and_turns_have_gaps(tmp_path):
    corpus = load(tmp_path, "meld", MELD)
    assert corpus.texts[:4] == ["Well, it’s late.", "Is it?", "None", "Hello!"]
    assert corpus.turns.speaker[:4] == ["Ann", "Ann and Bo", "NA", "Bo"]
    assert corpus.turns.label[:4] == ["sadness", "surprise", "neutral", "joy"]
    assert corpus.turns.dialogue_lengths("dev") == [3, 1]


def test_an_emorynlp_dialogue_is_a_scene_and_its_speaker_the_first_listed(tmp_path):
    turns = load(tmp_path, "emorynlp", EMORYNLP).turns
    assert sorted(zip(turns.dialogue_id[:3], turns.speaker[:3], turns.label[:3], strict=True)) == [
        ("11_1_1", "Bo", "mad"),
        ("1_11_1", "Ann Lee", "neutral"),
        ("1_11_1", "Cy O'Neil", "joyful"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + MELD,
        MELD.replace("\n", "\r\n"),
        MELD.encode("cp1252"),
        MELD.replace("\n", "\n,,,,,,\n\n"),
        MELD.replace("’", "\x92"),
        MELD.replace("Is it", "Is\N{NO-BREAK SPACE}it").replace("Ann and", "Ann\N{NO-BREAK SPACE}and"),
        MELD.replace("joy", " Joy ").replace("Speaker", "SPEAKER"),
    ],
)
def test_a_resaved_file_gives_the_same_data(tmp_path, content):
    assert load(tmp_path, "meld", content).data_hash == load(tmp_path, "meld", MELD).data_hash


def test_accents_are_composed_in_text_and_speakers(tmp_path):
    corpus = load(tmp_path, "meld", MELD.replace("Hello!,Bo", "Cafe\u0301!,Zoe\u0308"))
    assert (corpus.texts[3], corpus.turns.speaker[3]) == ("Caf\xe9!", "Zo\xeb")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MELD.replace("joy", "joyy"), "line 5: 'joyy' is not a label of meld"),
        (MELD.replace("Is it?", "Is it, then?"), "line 4: 8 fields"),
        (MELD.replace('late."', "late."), "broken CSV"),
        (MELD.replace("Emotion", "Feeling"), "Emotion: no such column"),
        (MELD.replace("0,10", "0,2"), "line 4: turn 2 of dialogue 0 is already in .*line 3"),
        ("", "has no rows"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"train_sent_emo\.csv.*{message}"):
        load(tmp_path, "meld", content)


@pytest.fixture
def served(tmp_path):
    """MELD's release, pointed at a server on loopback."""
    root = write_release(tmp_path / "site", "meld", MELD)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    checksums = dict.fromkeys(RELEASES["meld"].checksums, hashlib.sha256(MELD.encode()).hexdigest())
    yield replace(RELEASES["meld"], address=f"http://127.0.0.1:{server.server_port}/meld", checksums=checksums), server
    server.shutdown()
    server.server_close()


def test_files_are_downloaded_once_and_again_if_damaged(served, empty_cache):
    release, server = served
    corpus = load_release(release, None)
    (empty_cache / "data/meld/dev_sent_emo.csv").write_text(MELD[:-30])
    assert load_release(release, None) == corpus
    server.shutdown()
    server.server_close()
    assert load_release(release, None) == corpus


def test_a_download_with_the_wrong_checksum_is_not_kept(served, empty_cache, tmp_path):
    write_release(tmp_path / "site", "meld", MELD.replace("joy", "fear"))
    with pytest.raises(UserError, match="checksum is wrong"):
        load_release(served[0], None)
    assert not list(empty_cache.rglob("*.csv"))


def test_with_no_network_it_says_which_files_to_put_where(served, empty_cache):
    release, server = served
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match="Could not download") as refusal:
        load_release(release, None)
    assert str(empty_cache / "data/meld") in str(refusal.value)
    assert all(f"{release.address}/{name}" in str(refusal.value) for name in release.checksums)


def test_a_data_dir_without_the_files_says_what_is_missing(tmp_path):
    with pytest.raises(UserError, match=r"lacks emorynlp_train_final\.csv"):
        load_release(RELEASES["emorynlp"], tmp_path)


@pytest.mark.parametrize(("name", "dialogues"), [("meld", [1038, 114, 280]), ("emorynlp", [659, 89, 79])])
def test_the_real_files_have_the_published_sizes_and_pinned_checksums(real_data, name, dialogues):
    turns = Dataset(name, real_data).content.turns
    assert recognise(turns) == name
    assert [len(turns.dialogue_lengths(split)) for split in ("train", "dev", "test")] == dialogues
    for file, checksum in RELEASES[name].checksums.items():
        assert hashlib.sha256((real_data / name / file).read_bytes()).hexdigest() == checksum
