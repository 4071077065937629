"""The tree and the notes, against published vectors and against Go's implementation."""

import json
import os
import shutil
import subprocess
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger._proof import merkle
from ledger._proof.checkpoint import note_of, parse_checkpoint, sign_checkpoint
from ledger._proof.errors import ProofError
from ledger._proof.notes import Note, SigningKey, VerifierKey
from ledger._proof.spool import spooled
from tests.proof import scene
from tests.support import CORPUS, missing, needs_corpus

VECTORS = CORPUS / "vectors"
KEY = SigningKey("example.org/log", bytes(32))


def vectors(name):
    return json.loads((VECTORS / name).read_text())


def refuses(check, *arguments):
    try:
        check(*arguments)
    except ProofError:
        return True
    return False


def by_definition(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + by_definition(leaves[:split]) + by_definition(leaves[split:])).digest()


@needs_corpus
def test_the_published_roots():
    known = vectors("rfc6962/roots.json")
    hashes = merkle.leaf_hashes(map(bytes.fromhex, known["leaves_hex"]))

    assert [merkle.Frontier().extended(hashes[:size]).root().hex() for size in range(9)] == known["roots_hex_by_size"]


@needs_corpus
@pytest.mark.parametrize(
    ("name", "check", "fields"),
    [
        ("inclusion", merkle.check_inclusion, ["leafHash", "leafIdx", "treeSize", "proof", "root"]),
        ("consistency", merkle.check_consistency, ["size1", "root1", "size2", "root2", "proof"]),
    ],
)
def test_the_published_proofs_and_their_negatives(name, check, fields):
    def read(field, value):
        if field == "proof":
            return [b64decode(item or "") for item in value or ()]
        return value if isinstance(value, int) else b64decode(value or "")

    cases = vectors(f"rfc6962/{name}.json")

    found = {path: refuses(check, *(read(field, case[field]) for field in fields)) for path, case in cases.items()}

    assert found == {path: case["wantErr"] for path, case in cases.items()}
    assert set(found.values()) == {True, False}


@needs_corpus
def test_the_published_notes():
    example = vectors("c2sp/signed-note.json")
    key = VerifierKey.parse(example["verifier_key"])

    assert Note.parse(example["note"].encode()).signed_by([key])
    assert refuses(Note.parse(example["note"].replace("an", "no").encode()).signed_by, [key])
    for name, signers in (("checkpoint-example.txt", 1), ("cosigned-checkpoint-example.txt", 2)):
        data = (VECTORS / "c2sp" / name).read_bytes()
        found = parse_checkpoint(data)
        assert (found.size, len(note_of(found).signers), str(found).encode()) == (20852163, signers, data)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=6).filter(sum))
def test_the_root_does_not_depend_on_how_leaves_arrive(batches):
    leaves, tree = [bytes([number]) for number in range(sum(batches))], merkle.Frontier()

    for count in batches:
        tree = tree.extended(merkle.leaf_hashes(leaves[tree.size : tree.size + count]))

    assert tree.root() == by_definition(leaves)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 21, 2049, 4099])
def test_our_proofs_hold(size):
    leaves = [str(number).encode() for number in range(size)]
    hashes = merkle.leaf_hashes(leaves)

    with spooled([hashes]) as (nodes, root):
        assert root == by_definition(leaves)
        for index in {*range(min(size, 21)), size - 1}:
            merkle.check_inclusion(hashes[index], index, size, merkle.prove_inclusion(nodes, index, size), root)
            proof = merkle.prove_consistency(nodes, index + 1, size)
            merkle.check_consistency(index + 1, by_definition(leaves[: index + 1]), size, root, proof)


def test_no_changed_byte_of_a_checkpoint_is_accepted():
    data = str(sign_checkpoint(KEY, 12, bytes(32))).encode()

    def accepted(changed):
        try:
            return note_of(parse_checkpoint(changed)).signed_by([KEY.verifier])
        except ProofError:
            return False

    assert accepted(data)
    for at in range(len(data)):
        assert not accepted(data[:at])
        assert not any(accepted(data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]) for bit in (1, 2, 32, 128))


def test_an_unknown_cosigner_is_ignored():
    note = KEY.sign("text\n")
    cosigned = Note(note.text, SigningKey("witness").sign(note.text).signatures + note.signatures)

    assert Note.parse(str(cosigned).encode()).signed_by([KEY.verifier])


GO = """
package main

import (
    "encoding/base64"
    "fmt"
    "os"
    "strings"

    "golang.org/x/mod/sumdb/note"
    "golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
    if err != nil {
        panic(err)
    }
    return value
}

func main() {
    opened := must(note.Open([]byte(os.Args[2]), note.VerifierList(must(note.NewVerifier(os.Args[1])))))
    var stored []tlog.Hash
    reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
        for _, index := range indexes {
            found = append(found, stored[index])
        }
        return
    })
    leaves := strings.Split(string(must(os.ReadFile(os.Args[3]))), "\\n")
    for number, leaf := range leaves {
        stored = append(stored, must(tlog.StoredHashes(int64(number), []byte(leaf), reader))...)
    }
    root := must(tlog.TreeHash(int64(len(leaves)), reader))
    fmt.Printf("%s%d\\n%s\\n", opened.Text, len(leaves), base64.StdEncoding.EncodeToString(root[:]))
}
"""


@pytest.mark.slow
def test_go_accepts_our_checkpoint_and_recomputes_its_root(sqlite_path, tmp_path, command):
    if not (shutil.which("go") and Path("/usr/share/gocode/src/golang.org/x/mod/sumdb").is_dir()):
        missing("Go with golang-golang-x-mod-dev")
    scene.record(sqlite_path)
    states = scene.tamper(sqlite_path, "SELECT state FROM stored_events ORDER BY position")
    (tmp_path / "leaves").write_bytes(b"\n".join(state for (state,) in states))
    (tmp_path / "main.go").write_text(GO)
    key, checkpoint = (command(name, "--db", sqlite_path)[1] for name in ("key", "checkpoint"))
    settings = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(tmp_path / "cache")}

    done = subprocess.run(
        ["go", "run", "main.go", key.strip(), checkpoint, "leaves"],
        cwd=tmp_path,
        env={**os.environ, **settings, "CGO_ENABLED": "0"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    _, *signed, size, root = done.stdout.splitlines()
    assert signed == [size, root] == checkpoint.splitlines()[1:3]
