# services.hyperhive. docs/guides/nixos.md has a whole configuration.
{
  imports = [
    ./swarm.nix
    ./queue.nix
    ./controller.nix
    ./agents.nix
  ];
}
