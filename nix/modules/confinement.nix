# What a service is denied. agents.nix lifts what the sandbox needs, as deploy/*.service do.
# MemoryDenyWriteExecute would stop the compilers of Node and Bun, which the harnesses run on.
{
  CapabilityBoundingSet = "";
  NoNewPrivileges = true;
  UMask = "0077";

  ProtectSystem = "strict";
  ProtectHome = "tmpfs";
  PrivateTmp = true;
  PrivateDevices = true;
  PrivateIPC = true;
  RemoveIPC = true;
  ProtectProc = "invisible";

  ProtectClock = true;
  ProtectControlGroups = true;
  ProtectHostname = true;
  ProtectKernelLogs = true;
  ProtectKernelModules = true;
  ProtectKernelTunables = true;

  LockPersonality = true;
  RestrictAddressFamilies = "AF_UNIX AF_INET AF_INET6 AF_NETLINK";
  RestrictNamespaces = true;
  RestrictRealtime = true;
  RestrictSUIDSGID = true;
  SystemCallArchitectures = "native";
  SystemCallFilter = "@system-service";
  # A runtime that tries a newer call falls back on an error, and would die of a signal.
  SystemCallErrorNumber = "EPERM";
}
