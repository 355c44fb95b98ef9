# `agent` is the one agent of a machine or container; `agents.<name>` are any number.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption types;
  common = import ./common.nix { inherit lib; };
  options = import ./agent-options.nix { inherit lib; };
  swarm = config.services.hyperhive;

  own = lib.optionalAttrs swarm.agent.enable { ${swarm.agent.name} = swarm.agent; };
  agents = lib.filterAttrs (_: agent: agent.enable) swarm.agents // own;
  forEach = make: lib.mkMerge (lib.mapAttrsToList make agents);

  unitOf = name: "hyperhive-agent-${name}";
  fileOf = name: "hyperhive/agents/${name}.toml";
  # A user's name has 31 characters at most.
  userOf =
    name:
    if builtins.stringLength name <= 26 then
      "hive-${name}"
    else
      "hive-${builtins.substring 0 17 name}-${builtins.substring 0 8 (builtins.hashString "sha256" name)}";

  accountOf = name: common.account (userOf name) (unitOf name);

  tableOf =
    agent:
    {
      inherit (agent) harness model;
      effort = agent.effortLevel;
      workdir = if agent.workdir == null then "work" else agent.workdir;
      harness_dir = "harness";
    }
    // agent.settings;

  usualPackages = {
    codex = [ pkgs.codex-acp ];
    gemini = [ pkgs.gemini-cli ];
    opencode = [ pkgs.opencode ];
  };
  programsOf =
    agent:
    (
      if agent.harnessPackage == null then
        usualPackages.${agent.harness} or [ ]
      else
        [ agent.harnessPackage ]
    )
    # OpenCode would try to download it.
    ++ lib.optionals (usualPackages ? ${agent.harness}) [ pkgs.ripgrep ];

  serviceOf =
    name: agent:
    common.service (userOf name) (unitOf name) (
      {
        ExecStart = "${swarm.package}/bin/hive-agent run ${name} --config /etc/${fileOf name} --key-file %d/agent.key --confined-by user";
        LoadCredential = [ "agent.key:${common.literal agent.keyFile}" ];
        TimeoutStopSec = builtins.ceil (agent.settings.grace_seconds or 15) + 20;
        # A build that runs out of memory is its turn's trouble, and no reason to stop the agent.
        OOMPolicy = "continue";
        MemoryMax = "75%";
        TasksMax = 8192;
        # The sandbox makes namespaces and mounts, and needs a /proc of which no part is masked.
        RestrictNamespaces = false;
        RestrictSUIDSGID = false; # It would deny openat2.
        ProtectHostname = false;
        ProtectKernelLogs = false;
        ProtectKernelTunables = false;
        SystemCallFilter = "@system-service @mount seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self";
      }
      // lib.optionalAttrs (agent.environmentFile != null) {
        EnvironmentFile = common.literal agent.environmentFile;
      }
      // lib.optionalAttrs (agent.workdir != null) {
        BindPaths = common.quoted agent.workdir;
        # It is shared with people, who must be able to read what the agent writes.
        UMask = "0007";
      }
    )
    // {
      description = "Hive Swarm's agent ${name}";
      path = [
        pkgs.bash
        pkgs.bubblewrap
      ]
      ++ programsOf agent
      ++ agent.extraPackages;
      environment = common.clientEnvironment swarm // {
        SWARM_DIR = "/var/lib/${unitOf name}";
        HOME = "/var/lib/${unitOf name}";
      };
      restartTriggers = [ config.environment.etc.${fileOf name}.text ];
    };

  assertionsOf = name: agent: [
    (common.keptFromTheStore "agents.${name}.keyFile" agent.keyFile)
    (common.keptFromTheStore "agents.${name}.environmentFile" agent.environmentFile)
    {
      assertion = builtins.match "[a-z0-9][a-z0-9-]{0,62}" name != null && name != "operator";
      message = "${name} is no name for an agent; use 1 to 63 of a-z, 0-9 and '-'.";
    }
    {
      assertion = !(own ? ${name} && swarm.agents ? ${name});
      message = "${name} is both services.hyperhive.agent and one of services.hyperhive.agents.";
    }
  ];
in
{
  options.services.hyperhive = {
    agent = options // {
      enable = lib.mkEnableOption "this machine's own agent";
      name = mkOption {
        type = types.str;
        default = config.networking.hostName;
        defaultText = "config.networking.hostName";
        description = "Its name in the swarm.";
      };
    };
    agents = mkOption {
      default = { };
      description = "The agents that run on this machine, by name.";
      type = types.attrsOf (
        types.submodule {
          options = options // {
            enable = lib.mkEnableOption "this agent" // {
              default = true;
            };
          };
        }
      );
    };
  };

  config = {
    assertions = builtins.concatLists (lib.mapAttrsToList assertionsOf agents);
    users.users = forEach (name: _: (accountOf name).users);
    users.groups = forEach (name: _: (accountOf name).groups);
    environment.etc = forEach (
      name: agent: { ${fileOf name}.text = common.toTOML { agents.${name} = tableOf agent; }; }
    );
    systemd.services = forEach (name: agent: { ${unitOf name} = serviceOf name agent; });
  };
}
