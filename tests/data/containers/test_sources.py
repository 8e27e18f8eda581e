import json

import datasets
import pytest

from tests.saving import SHARED, needs_shared, save
from whyrl import InputError
from whyrl.data import load


def prompts(*texts):
    return [{"prompt": text} for text in texts]


def test_a_folder_or_a_glob_gives_its_data_files_in_order(tmp_path):
    (tmp_path / "later").mkdir()
    for name in ("b.csv", "a.jsonl.gz", "later/c.xlsx", ".hidden.csv", "~$lock.csv"):
        save(tmp_path / name, prompts(name))
    (tmp_path / "README.md").write_text("notes")
    assert load(tmp_path) == prompts("a.jsonl.gz", "b.csv", "later/c.xlsx")
    assert load(tmp_path / "*.csv") == prompts("b.csv")
    with pytest.raises(InputError, match="no data file"):
        load(tmp_path / "*.tsv")


def test_a_name_with_brackets_is_a_file_before_it_is_a_glob(tmp_path):
    assert load(save(tmp_path / "votes [1].csv", prompts("p"))) == prompts("p")


@pytest.mark.parametrize("name", ["rows.jsonl.gz", "rows.parquet"])
def test_a_cut_off_file_is_named(tmp_path, name):
    file = save(tmp_path / name, prompts(*map(str, range(100))))
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        load(file)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`datasets` itself, with a local folder in place of the hub's `team/prompts`."""
    repository, real, asked = tmp_path / "repository", datasets.load_dataset, []
    repository.mkdir()
    for split in ("train", "test"):
        save(repository / f"{split}.parquet", prompts(split))

    def load_dataset(name, *arguments, **options):
        asked.append(name)
        return real(str(repository), *arguments, cache_dir=str(tmp_path / "cache"), **options)

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.chdir(tmp_path)
    return asked


def test_a_hub_dataset_is_read_by_name_and_split(hub):
    assert load("team/prompts") == prompts("train")
    assert load("team/prompts", split="test") == prompts("test")
    with pytest.raises(InputError, match=r"Cannot load team/prompts.*valid"):
        load("team/prompts", split="valid")


@pytest.mark.parametrize("name", ["clients/acme.csv", "repository/acme", "acme"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, name):
    with pytest.raises(InputError, match="No such file"):
        load(name)
    assert not hub


def test_a_dataset_that_was_saved_to_disk_is_read(tmp_path):
    datasets.Dataset.from_list(prompts("p")).save_to_disk(tmp_path / "saved")
    assert load(tmp_path / "saved") == prompts("p")


def test_dataset_info_names_the_columns_and_speakers(tmp_path):
    chat = [{"who": "客户", "say": "hi"}, {"who": "客服", "say": "hello"}]
    save(tmp_path / "chat.json", [{"dialog": chat}])
    save(tmp_path / "ads.json", [{"content": "coat", "summary": "warm"}])
    tags = {"role_tag": "who", "content_tag": "say", "user_tag": "客户", "assistant_tag": "客服"}
    index = {
        "chat": {"file_name": "chat.json", "columns": {"messages": "dialog"}, "tags": tags},
        "ads": {"file_name": "ads.json", "columns": {"prompt": "content", "response": "summary"}},
    }
    (tmp_path / "dataset_info.json").write_text(json.dumps(index))
    assert load(tmp_path / "ads.json") == [{"prompt": "coat", "response": "warm"}]
    expected = [{"prompt": [{"role": "user", "content": "hi"}], "response": "hello"}]
    assert load(tmp_path, subset="chat") == expected
    with pytest.raises(InputError, match=r"2 datasets: chat, ads. Choose one with --subset"):
        load(tmp_path)


@needs_shared
def test_llamafactorys_own_index_finds_its_samples(tmp_path):
    names = {"dataset_info": "dataset_info", "dpo-zh": "dpo_zh_demo", "alpaca-zh": "alpaca_zh_demo"}
    for sample, name in names.items():
        (tmp_path / f"{name}.json").symlink_to(SHARED / f"formats/llamafactory-{sample}.json")
    assert len(load(tmp_path, subset="dpo_zh_demo")) == 300
    assert len(load(tmp_path, subset="alpaca_zh_demo")) == 1000
