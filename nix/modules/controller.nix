# The controller's service: it runs `swarm-controller apply`, then serves the dashboard.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption;
  common = import ./common.nix { inherit lib; };
  swarm = config.services.hyperhive;
  cfg = swarm.controller;
  name = "hyperhive-controller";
  program = "${swarm.package}/bin/swarm-controller";
  required = type: description: mkOption { inherit type description; };

  # For root, who can read the keys where they are.
  command = pkgs.writeShellScriptBin "swarm-controller" ''
    export SWARM_DIR=/var/lib/${name}
    export SWARM_URL=${lib.escapeShellArg swarm.url}
    export SWARM_CA=${lib.escapeShellArg (common.caForClients swarm)}
    export SWARM_KEY_FILE=${lib.escapeShellArg cfg.keyFile}
    export SWARM_SYSTEM_KEY_FILE=${lib.escapeShellArg cfg.systemKeyFile}
    exec ${program} "$@"
  '';
in
{
  options.services.hyperhive.controller = {
    enable = lib.mkEnableOption "the swarm's controller and dashboard on this machine";
    keyFile = required common.secretFile "The controller's key, from `hive-agent keygen`.";
    publicKey = required common.publicKey "Its public half, which the broker needs too.";
    systemKeyFile = required common.secretFile "A second key, with which it reloads the broker.";
    systemPublicKey = required common.publicKey "Its public half, which the broker needs too.";
    dashboard = mkOption {
      type = common.table;
      default = { };
      example.url = "https://swarm.example.org";
      description = "The table [dashboard] of swarm.toml.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      (common.keptFromTheStore "controller.keyFile" cfg.keyFile)
      (common.keptFromTheStore "controller.systemKeyFile" cfg.systemKeyFile)
    ];

    users = common.account name name;
    environment.systemPackages = [ command ];

    systemd.services.${name} =
      common.service name name {
        ExecStartPre = [
          "${pkgs.coreutils}/bin/ln -sfn /etc/hyperhive/swarm.toml swarm.toml"
          "${program} apply"
        ];
        ExecStart = "${program} serve";
        LoadCredential = [
          "controller.key:${common.literal cfg.keyFile}"
          "system.key:${common.literal cfg.systemKeyFile}"
        ];
        TimeoutStartSec = 600;
        MemoryDenyWriteExecute = true;
      }
      // {
        description = "Hive Swarm's controller";
        after = [
          "network-online.target"
          "hyperhive-queue.service"
        ];
        environment = common.clientEnvironment swarm // {
          SWARM_DIR = "/var/lib/${name}";
          SWARM_KEY_FILE = "%d/controller.key";
          SWARM_SYSTEM_KEY_FILE = "%d/system.key";
        };
        restartTriggers = [ config.environment.etc."hyperhive/swarm.toml".text ];
      };
  };
}
