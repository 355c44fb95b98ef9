# Evaluates one machine's `services.hyperhive`, with just enough of NixOS around it.
{
  libPath,
  prefixes,
  settings,
}:
let
  lib = import libPath;
  inherit (lib) types;
  option = type: default: lib.mkOption { inherit type default; };
  table = option (types.attrsOf types.anything) { };
  list = option (types.listOf types.anything) [ ];

  package = outPath: {
    type = "derivation";
    inherit outPath;
  };
  packages = builtins.mapAttrs (_: package) (builtins.fromJSON prefixes);
  besideGit = name: package "${dirOf packages.git.outPath}/${name}";
  pkgs = packages // {
    codex-acp = besideGit "codex-acp";
    gemini-cli = besideGit "gemini-cli";
    opencode = besideGit "opencode";
    ripgrep = besideGit "ripgrep";
    writeShellScriptBin = _: text: package text;
  };

  nixos.options = {
    assertions = list;
    environment.etc = table;
    environment.systemPackages = list;
    networking.firewall.allowedTCPPorts = list;
    networking.hostName = option types.str "forge";
    systemd.services = table;
    users.groups = table;
    users.users = table;
  };

  inherit
    (lib.evalModules {
      specialArgs = { inherit pkgs; };
      modules = [
        nixos
        ../../../nix/modules
        { config.services.hyperhive.package = pkgs.hive-swarm; }
        { config.services.hyperhive = settings pkgs; }
      ];
    })
    config
    ;
  failed = map (one: one.message) (builtins.filter (one: !one.assertion) config.assertions);
in
if failed != [ ] then
  throw (toString failed)
else
  { inherit (config) environment networking systemd users; }
