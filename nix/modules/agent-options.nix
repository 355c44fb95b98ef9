# The options of `agent`, and of each of `agents`. This is no module.
{ lib }:
let
  inherit (lib) mkOption types;
  inherit (import ./common.nix { inherit lib; }) nullable secretFile table;
in
{
  keyFile = mkOption {
    type = secretFile;
    description = "Its key, from `hive-agent keygen`.";
  };
  environmentFile = nullable secretFile "Lines such as ANTHROPIC_API_KEY=... or OPENAI_API_KEY=...";
  model = nullable types.str "What it runs on unless the swarm sets a model.";
  effortLevel = nullable (types.enum [
    "low"
    "medium"
    "high"
    "xhigh"
    "max"
  ]) "Its effort unless the swarm sets one.";
  harness = mkOption {
    type = types.enum [
      "claude"
      "codex"
      "gemini"
      "opencode"
      "acp"
      "command"
      "api"
    ];
    default = "claude";
    description = "What runs its turns. For `acp` and `command`, also set `settings.command`.";
  };
  harnessPackage = nullable types.package ''
    Has its harness's program. Null is nixpkgs' `codex-acp`, `gemini-cli` or `opencode`.
  '';
  workdir = nullable (types.strMatching "/[^:\n]+") ''
    A folder that exists, and that its user can write to. Null is `work` in its state directory.
  '';
  extraPackages = mkOption {
    type = types.listOf types.package;
    default = [ ];
    description = "Programs for its PATH.";
  };
  settings = mkOption {
    type = table;
    default = { };
    example.tools = [
      "Read"
      "Bash(git *)"
    ];
    description = "More keys of its table in swarm.toml. They go to the Nix store: no secrets.";
  };
}
