# What `./run` needs. The wheels that it installs hold ordinary Linux programs, Claude Code among
# them, so NixOS also needs `programs.nix-ld.enable = true`.
{ pkgs }:
pkgs.mkShell {
  packages = with pkgs; [
    (busybox.override { enableAppletSymlinks = false; })
    bubblewrap
    chromium
    curl
    docker-compose
    git
    iproute2
    iputils
    nats-server
    nix
    nodejs
    openssl
    python3
    systemd
    util-linux
    uv
  ];
  env.UV_PYTHON = pkgs.python3.interpreter;
  env.LD_LIBRARY_PATH = pkgs.lib.makeLibraryPath [ pkgs.stdenv.cc.cc ];
}
