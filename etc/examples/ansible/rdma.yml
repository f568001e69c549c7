# Sets up RDMA hosts on which the package is installed. A second run changes nothing, and
# `ansible-playbook --check` makes dry runs.
- hosts: all
  become: true
  gather_facts: false
  vars:
    rdma_settings:
      IPOIB_LOAD: "yes"
      RAIL_ROUTING: "yes"
      # These three must agree with the switches of a RoCE fabric.
      ROCE_TCLASS: 106
      ROCE_PFC: 3
      ROCE_MTU: 9000
    rdmactl: rdmactl --json {{ ansible_check_mode | ternary('--dry-run', '') }}
  tasks:
    - name: Write rdma.conf
      ansible.builtin.command: "{{ rdmactl }} config set {{ rdma_settings.items() | map('join', '=') | map('quote') | join(' ') }}"
      check_mode: false
      register: result
      changed_when: (result.stdout | from_json).changed

    # This fails for a port that a job is using, if its PFC or its MTU must change.
    - name: Lift the memlock limit, and start the stack now and at every boot
      ansible.builtin.command: "{{ rdmactl }} {{ item }}"
      loop: [memlock set unlimited, enable, start]
      check_mode: false
      register: result
      changed_when: (result.stdout | from_json).changed

    - name: Wait until the host is healthy
      ansible.builtin.command: rdmactl wait
      changed_when: false

    - name: Mend what is safe to mend, and fail for any error that is left
      ansible.builtin.command: "{{ rdmactl }} doctor --fix --timeout 60"
      check_mode: false
      register: result
      changed_when: (result.stdout | from_json).changed
      failed_when: result.rc != 0 and not ansible_check_mode
