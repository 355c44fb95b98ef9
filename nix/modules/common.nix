# What the three kinds of service share. This is no module.
{ lib }:
let
  inherit (lib) mkOption types;
  inherit (builtins) concatStringsSep toJSON;

  entries = table: lib.mapAttrsToList (key: value: "${toJSON key} = ${inline value}") (given table);
  given = lib.filterAttrs (_: value: value != null);
  inline =
    value:
    if builtins.isAttrs value && !(value ? outPath) then
      "{ ${concatStringsSep ", " (entries value)} }"
    else if builtins.isList value then
      "[${concatStringsSep ", " (map inline value)}]"
    else
      toJSON value;
in
rec {
  # JSON's strings, numbers and booleans are TOML's too. What is null is left out.
  toTOML = table: concatStringsSep "\n" (entries table) + "\n";

  # systemd gives a meaning to % in every setting, and to $ in a command.
  literal = builtins.replaceStrings [ "%" ] [ "%%" ];
  quoted = word: toJSON (literal word);
  argument = word: builtins.replaceStrings [ "$" ] [ "$$" ] (quoted word);

  nullable =
    type: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit description;
    };

  # Text, since Nix would copy a path into the store, where everyone can read it.
  secretFile = types.strMatching "/.+" // {
    description = "absolute path, in quotes";
  };
  keptFromTheStore = option: path: {
    assertion = path == null || !lib.hasPrefix builtins.storeDir path;
    message = "services.hyperhive.${option} is in the Nix store, where everyone can read it.";
  };
  publicKey = types.strMatching "U[A-Z2-7]{55}";
  table = types.attrsOf types.anything;

  account = user: state: {
    users.${user} = {
      isSystemUser = true;
      group = user;
      home = "/var/lib/${state}";
    };
    groups.${user} = { };
  };

  # A client that is given a CA speaks only TLS, but a cluster has one even for plain clients.
  caForClients =
    swarm:
    if swarm.caFile == null || (swarm.queue.nodes != { } && !swarm.queue.tls) then
      ""
    else
      "${swarm.caFile}";
  clientEnvironment = swarm: {
    SWARM_URL = literal swarm.url;
    SWARM_CA = literal (caForClients swarm);
  };

  # It has no `description` or `environment` yet. `own` is added to its `serviceConfig`.
  service = user: state: own: {
    wantedBy = [ "multi-user.target" ];
    wants = [ "network-online.target" ];
    after = [ "network-online.target" ];
    unitConfig.StartLimitIntervalSec = 0;
    serviceConfig = import ./confinement.nix // {
      Type = "notify";
      WatchdogSec = 60;
      Restart = "always";
      RestartSec = 1;
      RestartSteps = 6;
      RestartMaxDelaySec = 60;
      # Only the main process is asked to stop, so that it can stop its children in order.
      KillMode = "mixed";
      User = user;
      Group = user;
      StateDirectory = state;
      StateDirectoryMode = "0700";
      WorkingDirectory = "/var/lib/${state}";
      LimitNOFILE = 65536;
    } // own;
  };
}
