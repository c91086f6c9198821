// Starts torsh-lsp for .tir files.

const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const [command, ...args] = workspace.getConfiguration("tir").get("server");
  const documentSelector = [{ language: "tir" }];
  client = new LanguageClient("tir", "torsh-lsp", { command, args }, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
