<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with 64 MB of shared memory; the default 512 KB is less than one frame.
     UDP is kept for other hosts. The camera driver needs this profile too. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>rasod_shm</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>rasod_udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="rasod" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>rasod_shm</transport_id>
        <transport_id>rasod_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <discovery_config>
          <!-- A process that starts later sometimes waits for the next announcement, by default 3 s. -->
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>400000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
