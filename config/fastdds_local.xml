<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml without UDP, for traffic that must stay on this machine. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>rasod_shm</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="rasod" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>rasod_shm</transport_id>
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
