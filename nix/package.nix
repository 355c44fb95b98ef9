# `swarm-controller` and `hive-agent`, on the very versions in uv.lock.
{
  lib,
  callPackage,
  runCommand,
  python3,
  pyproject-nix,
  uv2nix,
  build-systems,
}:
let
  workspace = uv2nix.lib.workspace.loadWorkspace { workspaceRoot = ../.; };

  mends = final: previous: {
    # It has no wheel, and does not say what builds it.
    nkeys = previous.nkeys.overrideAttrs (old: {
      nativeBuildInputs = old.nativeBuildInputs ++ final.resolveBuildSystem { setuptools = [ ]; };
    });
  };

  packages = (callPackage pyproject-nix.build.packages { python = python3; }).overrideScope (
    lib.composeManyExtensions [
      build-systems.overlays.default
      (workspace.mkPyprojectOverlay { sourcePreference = "wheel"; })
      mends
    ]
  );
  environment = packages.mkVirtualEnv "hive-swarm-env" workspace.deps.default;
in
runCommand "hive-swarm" { meta.mainProgram = "swarm-controller"; } ''
  mkdir -p $out/bin
  ln -s ${environment}/bin/{swarm-controller,hive-agent} $out/bin
''
