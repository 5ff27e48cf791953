"""Reads hosts from the files of other programs: Ansible inventories and OpenSSH configs."""
