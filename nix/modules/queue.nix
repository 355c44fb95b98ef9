# The broker. `swarm-controller` writes its accounts from the public keys each time that it starts.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption types;
  common = import ./common.nix { inherit lib; };
  inherit (common) nullable secretFile;
  swarm = config.services.hyperhive;
  cfg = swarm.queue;
  name = "hyperhive-queue";

  clustered = cfg.nodes != { };
  certified = cfg.tls || clustered;
  certificates = {
    "ca.crt" = swarm.caFile;
    "node.crt" = cfg.certFile;
    "node.key" = cfg.keyFile;
  };
  withDefault =
    type: default: description:
    mkOption { inherit type default description; };
in
{
  options.services.hyperhive.queue = {
    enable = lib.mkEnableOption "the swarm's NATS server on this machine";
    package = mkOption {
      type = types.package;
      default = pkgs.nats-server;
      defaultText = "pkgs.nats-server";
      description = "2.10 or newer, and for a cluster 2.11 or newer.";
    };
    host = withDefault types.str "127.0.0.1" "The address to listen on.";
    port = withDefault types.port 4222 "For clients.";
    addresses = withDefault (types.listOf types.str) [ ] "The names by which hives reach it.";
    openFirewall = withDefault types.bool false "Whether to open its ports.";
    syncInterval = withDefault types.str "always" "With a time, a power cut can lose mail.";
    maxStorageMb = nullable types.ints.positive "How much each node may store.";

    tls = withDefault types.bool false "Whether clients must use TLS.";
    allowPlaintext = withDefault types.bool false "Lets it listen beyond loopback with no TLS.";
    certFile = nullable types.path "This node's node.crt, from `swarm-controller broker-config`.";
    keyFile = nullable secretFile "Its node.key.";

    replicas = withDefault (types.enum [ 1 3 5 ]) 1 "More than one needs as many nodes.";
    clusterPort = withDefault types.port 6222 "For the other nodes.";
    node = nullable types.str "Which of the nodes this machine is.";
    nodes = mkOption {
      default = { };
      description = "The nodes of a cluster, by name.";
      type = types.attrsOf (
        types.submodule {
          options.address = mkOption {
            type = types.str;
            description = "Where hives and the other nodes reach it.";
          };
        }
      );
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      (common.keptFromTheStore "queue.keyFile" cfg.keyFile)
      {
        assertion = certified -> !builtins.elem null (builtins.attrValues certificates);
        message = "With TLS or nodes, set services.hyperhive.{caFile,queue.certFile,queue.keyFile}.";
      }
      {
        assertion = if cfg.node == null then !clustered else cfg.nodes ? ${cfg.node};
        message = "services.hyperhive.queue.node must name one of the broker's nodes.";
      }
    ];

    users = common.account name name;
    networking.firewall.allowedTCPPorts = lib.optionals cfg.openFirewall (
      [ cfg.port ] ++ lib.optionals clustered [ cfg.clusterPort ]
    );

    systemd.services.${name} =
      common.service name name {
        ExecStartPre = "${pkgs.coreutils}/bin/ln -sfn /etc/hyperhive/swarm.toml swarm.toml";
        ExecStart = toString (
          [ "${swarm.package}/bin/swarm-controller broker" ]
          ++ [ "--nats-server ${cfg.package}/bin/nats-server" ]
          ++ lib.optionals clustered [ "--node ${common.argument cfg.node}" ]
          ++ lib.optionals certified [ "--tls-dir %d" ]
        );
        LoadCredential = lib.optionals certified (
          lib.mapAttrsToList (id: path: "${id}:${common.literal "${path}"}") certificates
        );
        TimeoutStartSec = 330;
        MemoryDenyWriteExecute = true;
      }
      // {
        description = "Hive Swarm's broker";
        environment.SWARM_DIR = "/var/lib/${name}";
        restartTriggers = [ config.environment.etc."hyperhive/swarm.toml".text ];
      };
  };
}
