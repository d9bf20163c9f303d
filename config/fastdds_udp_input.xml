<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml for the node alone, where the kernel allows large socket buffers. The node receives
     over UDP, so that a driver with the default 512 KB of shared memory loses no frames. It still
     publishes through shared memory. -->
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
      <receiveBufferSize>33554432</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="rasod" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>rasod_shm</transport_id>
        <transport_id>rasod_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <defaultUnicastLocatorList>
        <locator>
          <udpv4/>
        </locator>
      </defaultUnicastLocatorList>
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
