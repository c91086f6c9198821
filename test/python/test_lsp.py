"""`torsh-lsp`, through pygls's client over standard input and output, and by hand where no client
would send such bytes."""

import asyncio
import functools
import json
import random
import re
import subprocess

import pytest
from harness import ROOT, TORSH_RUN
from lsprotocol import types
from pygls.lsp.client import LanguageClient

TORSH_LSP = TORSH_RUN.with_name("torsh-lsp")
URI = "file:///model.tir"

MODEL = """\
func @layer(%x: f32[B, K], %w: f32[K, 10]) -> f32[B] {
  %y = relu(matmul(%x, %w))
  %rows = stage (%i in 0..B) {
    %rows = %y[%i, 0]
    yield %rows
  }
  return %rows
}
func @main(%x: f32[4, 8], %w: f32[8, 10]) -> f32[4] {
  %y = @layer(%x, %w)
  return %y
}
"""

LOOPS = """\
func @product(%a: f32[64, 64], %b: f32[64, 64], %c: mut f32[64, 64]) {
  for %i in 0..64 {
    for %j in 0..64 {
      %c[%i, %j] = 0.0
      for %k in 0..64 { %c[%i, %j] += %a[%i, %k] * %b[%k, %j] }
    }
  }
}
func @recur(%p: mut f32[N]) {
  for %t in 1..N { %p[%t] = tanh(%p[%t - 1]) }
}
func @pick(%x: f32[N], %y: mut f32[1], %at: i64) {
  for %n in 0..N #vector { if %n == %at { %y[0] = %x[%n] } }
}
"""


class Editor(LanguageClient):
    """A client with one document, which finds positions by its own means."""

    def __init__(self):
        super().__init__("test", "1")
        self.text, self.version, self.published = "", 0, asyncio.Queue()
        self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda it: self.published.put_nowait(it)
        )

    async def server_exit(self, server):
        self.ending = (server.returncode, await server.stderr.read())

    def position(self, index):
        lines = re.split("\r\n|\r|\n", self.text[:index])
        return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)

    def range(self, marked):
        """The range of the part of a snippet that is between two `$`."""
        before, word, after = marked.split("$")
        start = self.text.index(before + word + after) + len(before)
        return types.Range(self.position(start), self.position(start + len(word)))

    def open(self, text):
        self.text, self.version = text, self.version + 1
        item = types.TextDocumentItem(URI, "tir", self.version, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def splice(self, start, end, new):
        replaced = types.Range(self.position(start), self.position(end))
        self.text, self.version = self.text[:start] + new + self.text[end:], self.version + 1
        document = types.VersionedTextDocumentIdentifier(self.version, URI)
        changes = [types.TextDocumentContentChangePartial(replaced, new)]
        self.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    def replace(self, old, new):
        self.splice(start := self.text.index(old), start + len(old), new)

    async def diagnostics(self):
        """The next that are published for the present version."""
        while (published := await self.published.get()).version != self.version:
            pass
        return list(published.diagnostics)

    async def hover_at(self, position):
        params = types.HoverParams(types.TextDocumentIdentifier(URI), position)
        return await self.text_document_hover_async(params)

    async def hover(self, marked):
        """The lines of the hover, without its fences."""
        hover = await self.hover_at(self.range(marked).start)
        assert not hover or hover.range == self.range(marked)
        return hover and [it for it in hover.contents.value.split("\n") if it and "```" not in it]

    async def definition(self, marked):
        params = types.DefinitionParams(types.TextDocumentIdentifier(URI), self.range(marked).end)
        location = await self.text_document_definition_async(params)
        assert not location or location.uri == URI
        return location and location.range


def session(*flags):
    """Runs a test with an editor. The server must then end well, with no report of a bug."""

    def decorate(test):
        async def run(**arguments):
            editor = Editor()
            await editor.start_io(str(TORSH_LSP), *flags)
            try:
                await editor.initialize_async(types.InitializeParams(types.ClientCapabilities()))
                editor.initialized(types.InitializedParams())
                await asyncio.wait_for(test(editor, **arguments), 300)
                await editor.shutdown_async(None)
            finally:
                editor.exit(None)
                await editor.stop()
            assert editor.ending == (0, b"")

        @functools.wraps(test)
        def wrapper(editor, **arguments):
            asyncio.run(run(**arguments))

        return pytest.mark.parametrize("editor", [None], ids=[""])(wrapper)

    return decorate


@session("--stdio", "-no-remarks")
async def test_errors_come_and_go_as_one_types(editor):
    editor.open(MODEL)
    assert await editor.diagnostics() == []
    editor.replace("relu", "rleu")
    [error] = await editor.diagnostics()
    assert error.message == "unknown op `rleu`\nhelp: did you mean `relu`?"
    assert (error.range, error.severity) == (editor.range("$rleu$"), types.DiagnosticSeverity.Error)
    editor.replace("rleu", "relu")
    editor.replace("f32[K, 10]", "i32[K, 10]")
    error, _ = await editor.diagnostics()
    labels = {it.message: it.location.range for it in error.related_information}
    assert labels["this is `i32[K, 10]`"] == editor.range("$%w$: i32")
    editor.text_document_did_close(
        types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(URI))
    )
    assert not (await editor.published.get()).diagnostics
    assert await editor.hover("$%y$") is None


@session()
async def test_hover_shows_inferred_shapes(editor):
    editor.open(MODEL)
    assert await editor.hover("$%y$ = relu") == ["%y: f32[B, 10]"]
    assert await editor.hover("return $%y$") == ["%y: f32[4]"]
    assert await editor.hover("yield $%rows$") == ["%rows: f32"]
    assert await editor.hover("return $%rows$") == ["%rows: f32[B]"]
    assert await editor.hover("$stage$") == ["stage -> f32[B]"]
    assert await editor.hover("[$K$, 10]") == ["K: i64", "A size, bound by axis 1 of `%x`."]
    assert await editor.hover("= $@layer$") == [MODEL.split(" {")[0]]
    usage, doc = await editor.hover("$matmul$")
    assert usage == "matmul(%a, %b) -> f32[B, 10]"
    assert doc in (ROOT / "docs/ops.md").read_text()
    assert await editor.hover("$return$") is None


@session()
async def test_definitions_follow_scopes(editor):
    editor.open(MODEL)
    for use, definition in {
        "yield $%rows$": "$%rows$ = %y",
        "return $%rows$": "$%rows$ = stage",
        "[$%i$, 0]": "$%i$ in",
        "0..$B$": "f32[$B$, K]",
        "@layer($%x$, %w)": "@main($%x$",
        "= $@layer$": "func $@layer$",
    }.items():
        assert await editor.definition(use) == editor.range(definition)
    assert await editor.definition("$relu$") is None


@session()
async def test_names_still_work_in_broken_text(editor):
    editor.open(MODEL.replace("relu(matmul(%x, %w))", "relu(%lost, %w)\n  %z = %x + * 2"))
    assert len(await editor.diagnostics()) == 2
    assert await editor.hover("%lost, $%w$") == ["%w: f32[K, 10]"]
    assert await editor.hover("$%x$ + *") == ["%x: f32[B, K]"]
    assert await editor.hover("$%y$[%i") is None
    assert await editor.definition("$%y$[%i") == editor.range("$%y$ = relu")
    assert await editor.hover("return $%y$") == ["%y: f32[4]"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@session()
async def test_positions_count_utf16_units_and_a_byte_order_mark(editor, line_end):
    text = '\ufefffunc @f(%"😀é": f32[2], %b: i8) {\n  // 😀\n  %c = %"😀é" + %d\n}\n'
    editor.open(text.replace("\n", line_end))
    [error] = await editor.diagnostics()
    assert error.range == editor.range("$%d$")
    assert await editor.hover("$%b$") == ["%b: i8"]
    assert await editor.definition('= $%"😀é"$') == editor.range('($%"😀é"$')
    editor.replace("%d", "1.0")
    editor.replace("i8", "u8")
    assert await editor.diagnostics() == []
    assert await editor.hover("$%b$") == ["%b: u8"]
    assert await editor.hover_at(types.Position(99, 99)) is None


@session()
async def test_remarks_follow_the_errors_and_sit_on_their_loops(editor):
    editor.open(LOOPS)
    assert await editor.diagnostics() == []
    remarks = await editor.diagnostics()

    def on(marked, severity):
        place = editor.range(marked)
        return "\n".join(
            it.message for it in remarks if (it.range, it.severity) == (place, severity)
        )

    done, left = types.DiagnosticSeverity.Hint, types.DiagnosticSeverity.Information
    assert "lifted to `matmul`" in on("$for %i in 0..64$", done)
    assert "reads what the previous iteration wrote" in on("$for %t in 1..N$", left)
    assert "not vectorised: every lane would store to one place" in on("$for %n in 0..N$", left)
    assert not any(it.code in ["cse", "dce"] for it in remarks)


@session()
async def test_nothing_waits_for_the_optimiser_and_stale_remarks_are_dropped(editor):
    editor.open("".join(LOOPS.replace("func @", f"func @f{n}") for n in range(1500)))
    assert await editor.diagnostics() == []
    assert await editor.hover("$%p$") == ["%p: mut f32[N]"]
    editor.splice(0, len(editor.text), LOOPS)
    versions = [(await editor.published.get()).version for _ in range(2)]
    assert versions == [editor.version] * 2


@session()
async def test_a_huge_file(editor):
    chain = "".join(f"  %v{n + 1} = exp(%v{n})\n" for n in range(60_000))
    editor.open(f"func @f(%v0: f32[N, 3]) {{\n{chain}}}\n")
    assert await editor.hover("$%v60000$") == ["%v60000: f32[N, 3]"]
    editor.replace("(%v59999)", "(%w)")
    [error] = await editor.diagnostics()
    assert error.range == editor.range("$%w$")


@session()
async def test_random_edits_end_with_the_errors_of_the_same_text_opened_afresh(editor):
    dice = random.Random(1)
    pieces = [*'{}()[]"%@#\\\n😀é\0 ', "", "for", "func @", "%x", "//", "\ufeff"]
    for text in [MODEL, LOOPS] * 15:
        editor.open(text)
        for _ in range(4):
            start = dice.randrange(len(editor.text))
            editor.splice(start, start + dice.randrange(4), dice.choice(pieces))
            await editor.hover_at(editor.position(dice.randrange(len(editor.text))))
        edited = await editor.diagnostics()
        editor.open(editor.text)
        assert await editor.diagnostics() == edited


def exchange(*bodies):
    """The exit status and the messages of a server that is sent these."""
    bodies = [it if isinstance(it, bytes) else json.dumps(it).encode() for it in bodies]
    sent = b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(it), it) for it in bodies)
    process = subprocess.run(TORSH_LSP, input=sent, capture_output=True, timeout=60, check=False)
    received = re.split(rb"Content-Length: \d+\r\n\r\n", process.stdout)[1:]
    return process.returncode, [json.loads(it) for it in received]


INITIALIZE = {"id": 0, "method": "initialize", "params": {"capabilities": {}}}


def test_bad_messages_get_errors_and_the_server_goes_on():
    hover = {"id": 1, "method": "textDocument/hover", "params": {}}
    unknown, shutdown = {"id": 2, "method": "unknown"}, {"id": 3, "method": "shutdown"}
    change = {"method": "textDocument/didChange", "params": 1}
    sent = [hover, INITIALIZE, b"{", change, hover, unknown, shutdown, hover, {"method": "exit"}]
    status, received = exchange(*sent)
    kinds = [it.get("method") or it.get("error", {}).get("code") for it in received]
    log = "window/logMessage"
    assert (status, kinds) == (0, [-32002, None, log, log, -32602, -32601, None, -32600])
    assert exchange(INITIALIZE, {"method": "exit"})[0] == 1
    assert exchange() == (0, [])


@pytest.mark.parametrize("odd", [rb"\ud83d\ud83d", rb"\ude00\\\\", rb"\ud83d\ude00", b"\xf0\x9f"])
def test_text_that_is_not_unicode_keeps_its_positions(odd):
    text = 'func @f(%"ODD": i8, %b: u8) {}'
    opened = {
        "method": "textDocument/didOpen",
        "params": {"textDocument": {"uri": URI, "text": text}},
    }
    start = {"line": 0, "character": text.index("%b") - 1 + odd.count(rb"\\\\")}
    hover = {"textDocument": {"uri": URI}, "position": start}
    hover = {"id": 1, "method": "textDocument/hover", "params": hover}
    _, received = exchange(INITIALIZE, json.dumps(opened).encode().replace(b"ODD", odd), hover)
    [answer] = [it["result"] for it in received if it.get("id") == 1]
    assert answer["range"]["start"] == start
