# Sets up RDMA hosts on which the package is installed. A second run changes nothing, and
# `ansible-playbook --check` makes dry runs.
- hosts: all
  become: true
  gather_facts: false
  vars:
    rdma_settings:
      EXPECT_PORTS: 1
      IPOIB_LOAD: "yes"
    rdmactl: rdmactl --json {{ ansible_check_mode | ternary('--dry-run', '') }}
  tasks:
    - name: Write rdma.conf
      ansible.builtin.command: "{{ rdmactl }} config set {{ item.key }} {{ item.value | quote }}"
      loop: "{{ rdma_settings | dict2items }}"
      check_mode: false
      register: result
      changed_when: (result.stdout | from_json).changed

    - name: Lift the memlock limit, and start the stack now and at every boot
      ansible.builtin.command: "{{ rdmactl }} {{ item }}"
      loop: [memlock set unlimited, enable, start]
      check_mode: false
      register: result
      changed_when: (result.stdout | from_json).changed

    - name: Wait until the host is healthy
      ansible.builtin.command: rdmactl wait
      changed_when: false
