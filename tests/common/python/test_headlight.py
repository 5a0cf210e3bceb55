"""The module against the programs' own output, and against numpy."""

import contextlib
import html
import importlib.util
import inspect
import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
import unittest.mock
from pathlib import Path

import headlight
import numpy as np

TOP = Path(__file__).resolve().parents[3]
TINY = {
    "model": {"n_layers": 2, "d_model": 8, "n_ctx": 6},
    "task": {"name": "induction", "d_vocab": 8},
    "train": {"steps": 20, "batch_size": 4, "eval_rows": 8, "eval_every": 10},
}
TOKENS = [[1, 3, 7, 5], [2, 2, 0, 4]]


def setUpModule():
    global run
    os.environ["COLUMNS"] = "100"
    os.chdir(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    unittest.enterModuleContext(contextlib.redirect_stderr(io.StringIO()))
    run = headlight.train(TINY, out="tiny")


def shell(program, *words):
    command = [Path(os.environ["HEADLIGHT_BIN"], f"headlight-{program}"), *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def file_task(path):
    return {**TINY, "task": {"name": "file", "path": path}}


def needs(package):
    return unittest.skipUnless(importlib.util.find_spec(package), f"needs {package}")


class Commands(unittest.TestCase):
    def test_a_result_is_the_json_and_prints_as_the_text(self):
        result = run.ablate(heads=["L0H0", "L1H1"], with_="zero", hold=True, rows=np.int64(8))
        words = "ablate tiny --heads L0H0,L1H1 --with zero --hold --rows 8".split()
        self.assertEqual(result, json.loads(shell("analyze", *words, "--json")))
        self.assertEqual(f"{result}\n", shell("analyze", *words))
        self.assertEqual(
            run.eval(table="worst").text, shell("analyze", "eval", "tiny", "--table", "worst")
        )

    def test_every_command_and_flag_of_the_help_is_there(self):
        names = re.findall(r"^  ([a-z]+)  ", shell("analyze", "--help"), re.M)
        self.assertGreaterEqual(len(names), 17)
        for program, name in [("analyze", name) for name in names] + [("train", "llc")]:
            self.assertIn(name, dir(run))
            flags = re.findall(r"^  (?:-\S+, )?--([\w-]+)", shell(program, name, "--help"), re.M)
            keywords = inspect.signature(getattr(run, name)).parameters
            self.assertEqual(
                {keyword.rstrip("_").replace("_", "-") for keyword in keywords},
                set(flags) - {"json", "with-json", "help", "version"},
            )
        self.assertIn("copy_prob", str(headlight.keys("induction")))
        self.assertEqual(run.sample(rows=2), headlight.sample(TINY, rows=2))
        self.assertEqual(headlight.__version__, shell("train", "--version").split()[1])

    def test_dicts_repeat_a_flag(self):
        result = run.rules(rule={"L0H0": "s == d - 1", "L1H1": "min(s, 2)"}, terms=1, rows=8)
        rules = {head["name"]: head["rule"] for head in result["heads"]}
        self.assertEqual((rules["L0H0"], rules["L1H1"]), ("s == d - 1", "min(s, 2)"))
        other = {"task": {"name": "induction", "d_vocab": 8, "copy_prob": 0.1}}
        loss = run.eval(set={"task.copy_prob": 0.1})["loss"]
        self.assertEqual(run.eval(task=other)["loss"], loss)
        self.assertNotEqual(run.eval()["loss"], loss)

    def test_load_gives_its_keywords_to_the_commands_that_take_them(self):
        model = headlight.load("tiny/model.safetensors", data=TOKENS)
        self.assertEqual(model.eval()["rows"], 2)
        self.assertEqual(model.eval(data=None, tokens="1 2")["rows"], 1)
        self.assertEqual(model.info()["n_layers"], 2)

    def test_a_tilde_is_the_home_folder(self):
        with unittest.mock.patch.dict(os.environ, HOME=os.path.abspath("home")):
            headlight.save_rows("~/rows.safetensors", TOKENS)
            headlight.train(TINY, out="~/run")
            result = headlight.load("~/run").eval(data="~/rows.safetensors", save=False)
        self.assertEqual(result["rows"], 2)
        self.assertEqual(sorted(os.listdir("home")), ["rows.safetensors", "run"])

    def test_errors_have_the_program_s_message(self):
        with self.assertRaisesRegex(headlight.Error, "^config: .*model.n_layers") as caught:
            headlight.train({**TINY, "model": {"n_layer": 1}})
        self.assertEqual(caught.exception.status, 2)
        self.assertEqual(
            caught.exception._render_traceback_(), [f"headlight.Error: {caught.exception}"]
        )
        with self.assertRaisesRegex(headlight.Error, "diverged") as caught:
            headlight.train(TINY, out="diverged", set={"train.lr": 1e30})
        self.assertEqual(caught.exception.status, 1)
        self.assertRaisesRegex(TypeError, "did you mean terms", run.rules, term=1)
        self.assertRaisesRegex(AttributeError, "did you mean rules", getattr, run, "rule")
        self.assertRaisesRegex(headlight.Error, "nothing", headlight.load, "nothing")

    def test_a_form_to_fill_in_is_part_of_the_error(self):
        header = json.dumps({"odd": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}})
        Path("odd").write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(16))
        with self.assertRaises(headlight.Error) as caught:
            headlight.load("odd").info()
        self.assertIn("FILE.toml\n\n# The file has:\n#   odd [2, 2]\n", str(caught.exception))
        self.assertTrue(str(caught.exception).endswith('\nblocks.0.attn.W_O = ""'))

    def test_text_stays_text(self):
        names = ["$(touch x)", "--help", 'a "b", c', "</script>", "é;#", "\\"]
        path = headlight.save_rows('-`touch x` "é\\😀.safetensors', [names, names[::-1]])
        odd = headlight.train(file_task(path), out="-a; touch x")
        seen = odd.cache(tokens=names)["tokens"].tolist()
        self.assertEqual(seen, [[sorted(names).index(name) for name in names]])
        self.assertEqual(odd.cache(tokens="--help")["tokens"].shape, (1, 1))
        self.assertFalse(Path("x").exists())

    def test_a_report_shows_in_a_cell_and_leaves_no_file(self):
        before = set(os.listdir())
        report = run.report(rows=4)
        self.assertEqual(set(os.listdir()), before)
        frame = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"></iframe>', report._repr_html_())
        shell("analyze", "report", "tiny", "--rows", "4", "-o", "page.html")
        self.assertEqual(report.html, Path("page.html").read_text())
        self.assertEqual(
            html.unescape(frame[1]).split('<base href="about:srcdoc">'),
            re.split("(?<=<head>)", report.html),
        )
        self.assertIsNone(run.info()._repr_html_())


class Training(unittest.TestCase):
    def test_a_dict_trains_as_its_toml_does(self):
        clamp = {"heads": "L0H0", "pattern": "s == d - 1"}
        config = {
            "model": {**TINY["model"], "clamp": [clamp], "biases": False, "d_head": None},
            "task.name": "induction",
            "train": {"steps": np.int64(4), "lr": np.float64(1e-5), "betas": (0.5, 0.9)},
            "phase": [{"from_step": 2, "model.clamp": []}],
        }
        Path("same.toml").write_text(
            "task.name = 'induction'\n[model]\nn_layers = 2\nd_model = 8\nn_ctx = 6\n"
            "biases = false\nclamp = [{heads = 'L0H0', pattern = 's == d - 1'}]\n"
            "[train]\nsteps = 4\nlr = 1e-5\nbetas = [0.5, 0.9]\n"
            "[[phase]]\nfrom_step = 2\nmodel.clamp = []\n"
        )
        ours, theirs = headlight.train(config), headlight.train("same.toml")
        self.assertEqual(theirs.path, Path("runs/same").absolute())
        for name in ("model.safetensors", "config.toml"):
            self.assertEqual(Path(ours, name).read_bytes(), Path(theirs, name).read_bytes())
        self.assertAlmostEqual(ours.metrics()[-1]["eval_loss"], ours.training["eval_loss"])
        self.assertIn("finished at step 4", repr(ours))

    def test_a_sweep(self):
        config = {**TINY, "sweep": {"seed": range(2), "model.n_layers": [0, 1]}}
        sweep = headlight.train(config, out="sweep")
        self.assertEqual(sweep.training["steps_trained"], 80)
        self.assertIn("4 finished", repr(sweep))
        self.assertEqual(len(sweep.sweep(metrics_only=True)["runs"]), 4)
        self.assertEqual(headlight.train(config, out="sweep").training["steps_trained"], 0)
        script = headlight.train(config, out="sweep", slurm=True).training
        self.assertEqual(script["script"], script.text)

    def test_progress_shows_and_an_interrupt_saves(self):
        # A notebook's kernel has ipykernel loaded, and gets a bar; a log gets lines.
        for out, kernel in (("cell", "sys.modules['ipykernel'] = sys"), ("log", "")):
            script = (
                "import sys, signal, headlight\n"
                f"signal.signal(signal.SIGINT, signal.default_int_handler)\n{kernel}\n"
                f"headlight.train({TINY!r}, out={out!r}, set={{'train.steps': 10**9}})"
            )
            with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as child:
                shown = b""
                while b"ETA" not in shown and (more := child.stderr.read1()):
                    shown += more
                child.send_signal(signal.SIGINT)
                last = child.stderr.read().decode()
            self.assertEqual(b"\r" in shown, out == "cell")
            step = int(re.search(r"KeyboardInterrupt: .* saved at step (\d+)", last)[1])
            self.assertGreater(step, 0)
            self.assertEqual(headlight.load(out).info()["step"], step)


class Tensors(unittest.TestCase):
    def saved(self, **rows):
        return headlight.save_rows(f"{self.id()}.safetensors", **rows).read_bytes()

    def read_back(self, **rows):
        path = headlight.save_rows(f"{self.id()}.safetensors", **rows)
        return headlight.sample(file_task(path), rows=len(rows["tokens"]))

    def test_numpy_takes_a_tensor_without_a_copy(self):
        cache = run.cache(data=np.array(TOKENS, np.uint8))
        embedded = np.asarray(cache["hook_embed"])
        self.assertTrue(np.shares_memory(embedded, np.asarray(cache["hook_embed"].buffer)))
        self.assertTrue(embedded.flags.aligned and embedded.flags.writeable)
        table = np.asarray(headlight.read_tensors("tiny/model.safetensors")["embed.W_E"])
        np.testing.assert_array_equal(embedded, table[np.array(TOKENS)])
        self.assertEqual(cache["hook_embed"].tolist(), embedded.tolist())

    def test_a_file_that_is_cut_short_is_refused(self):
        Path("short").write_bytes(Path("tiny/model.safetensors").read_bytes()[:-4])
        self.assertRaisesRegex(ValueError, "cut short", headlight.read_tensors, "short")

    def test_an_array_of_any_layout_gives_the_same_rows(self):
        loss = run.eval(data=TOKENS)["loss"]
        array = np.array(TOKENS)
        for same in (
            np.asfortranarray(array),
            np.repeat(array, 2, axis=1)[:, ::2],
            list(array),
            *(array.astype(kind) for kind in ("u1", "i2", "u4", "u8", ">i4", "f2", "f4", object)),
        ):
            self.assertEqual(run.eval(data=same)["loss"], loss)

    def test_names_ragged_rows_and_features_reach_the_trainer(self):
        result = self.read_back(
            tokens=[["b", "a", "c"], ["c", "b"]],
            targets=[[None, "c", "b"], [-100, "c"]],
            classes=[["x", "y", "y"], ["y", "x"]],
            features={"v": [[[0.5, 1], None, [2, 3]], [[4, 5], [6, 7]]], "k": [[0, 1, 0], [1, 1]]},
            class_names=["y", "x"],
        )
        self.assertEqual(result["token_names"], ["a", "b", "c"])
        first, second = sorted(result["rows"], key=lambda row: row["tokens"])
        self.assertEqual((first["tokens"], first["targets"]), ([1, 0, 2], [-100, 2, 1]))
        self.assertEqual((second["tokens"], second["targets"]), ([2, 1], [-100, 2]))
        self.assertEqual([result["class_names"][c] for c in second["classes"]], ["y", "x"])
        self.assertEqual(first["features"], {"k": [0, 1, 0], "v": [[0.5, 1], None, [2, 3]]})

    def test_booleans_and_true_probs(self):
        result = self.read_back(
            tokens=np.array([[0, 1]]), features={"odd": np.array([[False, True]])}
        )
        self.assertEqual(result["rows"][0]["features"], {"odd": [0, 1]})
        rows = {"tokens": [[0, 1, 2], [3, 4]], "true_probs": [[[1 / 8] * 8] * n for n in (3, 2)]}
        self.assertAlmostEqual(run.eval(data=rows)["optimal_loss"], np.log(8), 6)

    def test_rows_that_do_not_fit_are_refused(self):
        for words, rows in [
            ("each as long", {"tokens": TOKENS, "targets": [[1, 2, 3, 4], [1]]}),
            ("must be rows", {"tokens": [1, 2]}),
            ("different lengths", {"tokens": [[1, 2]], "features": {"v": [[[1], [1, 2]]]}}),
            ("'b', which is not", {"tokens": [["a", "b"]], "token_names": ["a"]}),
            ("3, which is not", {"tokens": [["a", 3]]}),
        ]:
            self.assertRaisesRegex(ValueError, words, self.saved, **rows)

    def test_numbers_are_not_ids_in_a_vocabulary_that_nobody_gave(self):
        tokens = [["3", "#"]]
        for targets in ([[None, 1]], [[None, False]], np.array([[-100, 1]]), [[np.nan, 1.0]]):
            with self.assertRaisesRegex(ValueError, "as strings too.*output_names.*token_names"):
                self.saved(tokens=tokens, targets=targets)
        probs = [[[1.0, 0.0]] * 2]
        self.assertRaisesRegex(ValueError, "no ids", self.saved, tokens=tokens, true_probs=probs)
        self.saved(tokens=tokens, true_probs=probs, token_names=["3", "#"])
        for names in ({"token_names": ["3", "#"]}, {"output_names": ["no", "yes"]}):
            result = self.read_back(tokens=tokens, targets=[[None, 1]], **names)
            self.assertEqual(result["rows"][0]["targets"], [-100, 1])

    def test_a_dict_of_names_keeps_its_ids(self):
        for key in ("token_names", "output_names", "class_names"):
            listed = self.saved(tokens=[[0, 1, 2]], **{key: ["x", "y", "z"]})
            for names in ({"z": np.int64(2), "x": 0, "y": 1}, {2: "z", 0: "x", 1: "y"}):
                self.assertEqual(self.saved(tokens=[[0, 1, 2]], **{key: names}), listed)
            for names in ({"x": 0, "y": 2}, {"x": 0, "y": 0}, {0: 1, 1: 2, 2: 0}, {"x", "y"}):
                self.assertRaisesRegex(ValueError, key, self.saved, tokens=[[0, 1]], **{key: names})

    def test_a_masked_cell_is_absent(self):
        masked = np.ma.masked_equal([[1, 2, 3], [3, 2, 0]], 0)
        absent = [[1, 2, 3], [3, 2, None]]
        for same in (masked, list(masked), [list(row) for row in masked]):
            self.assertEqual(
                self.saved(tokens=same, targets=same, features={"f": same}),
                self.saved(tokens=absent, targets=absent, features={"f": absent}),
            )

    def test_only_its_own_file_is_replaced(self):
        self.assertNotEqual(self.saved(tokens=TOKENS), self.saved(tokens=[[1, 2]]))
        for path in ("tiny/model.safetensors", "tiny/config.toml", "tiny"):
            self.assertRaises(FileExistsError, headlight.save_rows, path, TOKENS)

    @needs("torch")
    def test_torch(self):
        import torch

        tokens, reals = torch.tensor(TOKENS), torch.tensor(TOKENS, dtype=torch.bfloat16)
        self.assertEqual(
            self.saved(tokens=tokens.T.contiguous().T, features={"x": reals.requires_grad_()}),
            self.saved(tokens=TOKENS, features={"x": np.float32(TOKENS)}),
        )
        self.assertEqual(run.cache(tokens=tokens[0])["tokens"].tolist(), TOKENS[:1])

    @needs("pandas")
    def test_pandas_and_the_manual_s_example(self):
        import pandas

        self.assertEqual(self.saved(tokens=pandas.DataFrame(TOKENS)), self.saved(tokens=TOKENS))
        self.assertEqual(self.saved(tokens=pandas.Series(TOKENS)), self.saved(tokens=TOKENS))
        example = {}
        exec((TOP / "docs/python.md").read_text().split("```")[1].removeprefix("python"), example)
        self.assertEqual(example["pattern"][0, 0, -1].argmax(), 2)


if __name__ == "__main__":
    unittest.main(testRunner=unittest.TextTestRunner(sys.stdout))
