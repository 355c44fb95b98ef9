# What every machine of a swarm agrees on. It holds no secret, so one file can serve them all.
{ config, lib, ... }:
let
  inherit (lib) mkOption types;
  common = import ./common.nix { inherit lib; };
  inherit (common) nullable publicKey;
  cfg = config.services.hyperhive;
  inherit (cfg) queue controller;

  member = types.submodule {
    options = {
      publicKey = mkOption {
        type = publicKey;
        description = "What `hive-agent keygen` printed on the agent's machine.";
      };
      description = nullable types.str "What its peers are told of it.";
      tags = nullable (types.listOf types.str) "Each lets @TAG name it.";
      peers = nullable (types.listOf types.str) "Whom it talks to. Null is everyone.";
    };
  };

  inUrl = host: if builtins.match ".*:.*" host == null then host else "[${host}]";
  urlOf =
    host: port: "${if queue.tls then "tls" else "nats"}://${inUrl host}:${toString port}";
  urls =
    if queue.nodes == { } then
      [ (urlOf (builtins.head (queue.addresses ++ [ reachable ])) queue.port) ]
    else
      lib.mapAttrsToList (_: node: urlOf node.address queue.port) queue.nodes;
  reachable = if queue.host == "0.0.0.0" || queue.host == "::" then "localhost" else queue.host;
in
{
  options.services.hyperhive = {
    package = mkOption {
      type = types.package;
      description = "Hive Swarm. The flake's module sets it.";
    };
    url = mkOption {
      type = types.str;
      default = builtins.concatStringsSep "," urls;
      defaultText = "the broker's nodes, or else the first of its addresses";
      description = "Where the controller and the agents find the broker.";
    };
    caFile = nullable types.path "The certificate of the swarm's CA, which is no secret.";
    members = mkOption {
      type = types.attrsOf member;
      default = { };
      description = "Every agent of the swarm, on whichever machine it runs.";
    };
    observers = mkOption {
      type = types.attrsOf publicKey;
      default = { };
      description = "Keys that can follow the agents' headers, by name.";
    };
  };

  config = lib.mkIf (queue.enable || controller.enable) {
    environment.etc."hyperhive/swarm.toml".text = common.toTOML {
      version = 1;
      broker = {
        inherit (queue) host port tls addresses replicas;
        allow_plaintext = queue.allowPlaintext;
        sync_interval = queue.syncInterval;
        max_storage_mb = queue.maxStorageMb;
        nodes = builtins.mapAttrs (_: node: {
          inherit (node) address;
          cluster_port = queue.clusterPort;
        }) queue.nodes;
      };
      controller = {
        public_key = controller.publicKey;
        system_public_key = controller.systemPublicKey;
      };
      inherit (controller) dashboard;
      agents = builtins.mapAttrs (_: agent: {
        inherit (agent) description tags peers;
        public_key = agent.publicKey;
      }) cfg.members;
      observers = builtins.mapAttrs (_: key: { public_key = key; }) cfg.observers;
    };
  };
}
