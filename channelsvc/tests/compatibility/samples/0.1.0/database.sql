BEGIN TRANSACTION;
CREATE TABLE agent_anchors (
	host VARCHAR(255) NOT NULL, 
	anchor VARCHAR(300) NOT NULL, 
	PRIMARY KEY (host, anchor), 
	FOREIGN KEY(host) REFERENCES agents (host) ON DELETE CASCADE
);
INSERT INTO "agent_anchors" VALUES('node1','namespace:ovnmeta-644559db-79f2-4b1e-aac7-049f69125e9e');
CREATE TABLE agents (
	host VARCHAR(255) NOT NULL, 
	version VARCHAR(255) NOT NULL, 
	gateway BOOLEAN NOT NULL, 
	report_interval INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	reported_at DOUBLE NOT NULL, 
	steady_since DOUBLE NOT NULL, 
	report_sequence BIGINT, 
	PRIMARY KEY (host)
);
INSERT INTO "agents" VALUES('node1','1',0,2147483647,1.79852758113274335859e+09,1.79852758113274335859e+09,1.79852758113274335859e+09,1);
INSERT INTO "agents" VALUES('gateway1','1',1,2147483647,1.79852758117961096769e+09,1.79852758117961096769e+09,1.79852758117961096769e+09,1);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE binding_reports (
	host VARCHAR(255) NOT NULL, 
	binding_id VARCHAR(36) NOT NULL, 
	report TEXT NOT NULL, 
	PRIMARY KEY (host, binding_id), 
	FOREIGN KEY(host) REFERENCES agents (host) ON DELETE CASCADE
);
INSERT INTO "binding_reports" VALUES('node1','29610ef6-fff7-4243-bb69-6ae9b984d7dd','{"id":"29610ef6-fff7-4243-bb69-6ae9b984d7dd","revision":1,"channel_revision":1,"state":"serving","addresses":["169.254.169.254"],"usage":{"connections":12,"bytes_from_guests":1099511627776},"backends":[{"host":"192.0.2.10","port":1,"healthy":true}]}');
CREATE TABLE bindings (
	id VARCHAR(36) NOT NULL, 
	channel_id VARCHAR(36) NOT NULL, 
	scope_id VARCHAR(36) NOT NULL, 
	network_id VARCHAR(36), 
	server_id VARCHAR(36), 
	project_id VARCHAR(64) NOT NULL, 
	mode VARCHAR(16) NOT NULL, 
	alias VARCHAR(64), 
	decision VARCHAR(16) NOT NULL, 
	rule_id VARCHAR(36), 
	settings TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT uniq_bindings_scope UNIQUE (scope_id, channel_id), 
	CONSTRAINT uniq_bindings_alias UNIQUE (channel_id, alias), 
	FOREIGN KEY(channel_id) REFERENCES channels (id) ON DELETE CASCADE, 
	FOREIGN KEY(scope_id) REFERENCES networks (id) ON DELETE CASCADE
);
INSERT INTO "bindings" VALUES('29610ef6-fff7-4243-bb69-6ae9b984d7dd','ceb58f04-6844-4771-bcfd-c5f291f27219','644559db-79f2-4b1e-aac7-049f69125e9e','644559db-79f2-4b1e-aac7-049f69125e9e',NULL,'alice','link_local',NULL,'approved',NULL,'{"port_ids":["020d8369-bc30-4162-bd38-2b88c59752dc"]}',1,'2026-12-29 06:59:34.752332','2026-12-29 06:59:34.752332');
INSERT INTO "bindings" VALUES('1dc28a64-f3f7-4445-b14e-8ffd0fe0af50','dc13caf9-5298-4aab-b957-486c74e7d635','644559db-79f2-4b1e-aac7-049f69125e9e','644559db-79f2-4b1e-aac7-049f69125e9e',NULL,'alice','link_local',NULL,'approved',NULL,'{}',2,'2026-12-29 06:59:35.029210','2026-12-29 06:59:35.586183');
INSERT INTO "bindings" VALUES('b9d4ed75-5577-4675-8965-ab228def04ee','1fdef118-a289-4157-aee9-3e3f75ab8262','644559db-79f2-4b1e-aac7-049f69125e9e','644559db-79f2-4b1e-aac7-049f69125e9e',NULL,'alice','link_local',NULL,'approved',NULL,'{}',1,'2026-12-29 06:59:35.166315','2026-12-29 06:59:35.166315');
INSERT INTO "bindings" VALUES('5a9b72de-00f2-416e-b9a9-3f24a723ac87','f5a596b8-c794-4ec4-a5fd-75986384f155','644559db-79f2-4b1e-aac7-049f69125e9e','644559db-79f2-4b1e-aac7-049f69125e9e',NULL,'alice','link_local',NULL,'approved',NULL,'{}',1,'2026-12-29 06:59:35.264654','2026-12-29 06:59:35.264654');
INSERT INTO "bindings" VALUES('9c7890c0-1a3f-4711-86d3-336b87c87a9f','dc13caf9-5298-4aab-b957-486c74e7d635','9c077e66-b10a-4255-a3a5-a389912f8b9e','9c077e66-b10a-4255-a3a5-a389912f8b9e',NULL,'bob','link_local',NULL,'pending',NULL,'{}',1,'2026-12-29 06:59:35.387499','2026-12-29 06:59:35.387499');
INSERT INTO "bindings" VALUES('aaef549f-1f17-44ca-88dc-e9102b40158d','dc13caf9-5298-4aab-b957-486c74e7d635','4bd26c19-8a3a-49af-b52b-f04b39c7ffa8','4bd26c19-8a3a-49af-b52b-f04b39c7ffa8',NULL,'alice','link_local',NULL,'rejected',NULL,'{}',2,'2026-12-29 06:59:35.484633','2026-12-29 06:59:35.662214');
INSERT INTO "bindings" VALUES('4b0d35e9-4943-47c6-a508-c44a47dcbb9b','c8e2a4da-9b03-4355-8c80-4eade4c639f5','00000000-0000-4000-8000-000000000001',NULL,'00000000-0000-4000-8000-000000000001','alice','link_local','db1','approved',NULL,'{"link":"unix"}',1,'2026-12-29 06:59:35.746438','2026-12-29 06:59:35.746438');
INSERT INTO "bindings" VALUES('60a5b73b-ba24-44ec-97da-648c441a77b4','1c578699-aca6-46d5-9a0d-3ad625d3108e','644559db-79f2-4b1e-aac7-049f69125e9e','644559db-79f2-4b1e-aac7-049f69125e9e',NULL,'alice','port',NULL,'approved',NULL,'{"subnet_id":"644559db-79f2-4b1e-aac7-049f69125e9e","ip_address":"10.0.0.200"}',1,'2026-12-29 06:59:35.886432','2026-12-29 06:59:35.886432');
INSERT INTO "bindings" VALUES('be9a44fd-06ad-4d14-8666-6373d0aeb245','5322dd88-e03c-4cc1-8495-853c33846f45','644559db-79f2-4b1e-aac7-049f69125e9e','644559db-79f2-4b1e-aac7-049f69125e9e',NULL,'alice','link_local',NULL,'approved','6cc4c478-aef6-4dea-9293-1c36d1551cd0','{}',1,'2026-12-29 06:59:36.015583','2026-12-29 06:59:36.015583');
INSERT INTO "bindings" VALUES('acbf810d-7e6b-4b80-b2ae-cde6c2e0347e','5322dd88-e03c-4cc1-8495-853c33846f45','9c077e66-b10a-4255-a3a5-a389912f8b9e','9c077e66-b10a-4255-a3a5-a389912f8b9e',NULL,'bob','link_local',NULL,'approved','6cc4c478-aef6-4dea-9293-1c36d1551cd0','{}',1,'2026-12-29 06:59:36.015881','2026-12-29 06:59:36.015881');
INSERT INTO "bindings" VALUES('02311b19-fde5-46e5-aa16-6531e4f4d0ff','ceb58f04-6844-4771-bcfd-c5f291f27219','9c077e66-b10a-4255-a3a5-a389912f8b9e','9c077e66-b10a-4255-a3a5-a389912f8b9e',NULL,'bob','link_local',NULL,'approved','fc5d3169-d95f-4049-9372-6e9fd49e1829','{"mandatory":true}',1,'2026-12-29 06:59:36.139167','2026-12-29 06:59:36.139167');
INSERT INTO "bindings" VALUES('4592bd5f-c3e7-4606-b319-b61336c9b91c','5bd4d942-b90b-443a-8902-415446f4c34c','9c077e66-b10a-4255-a3a5-a389912f8b9e','9c077e66-b10a-4255-a3a5-a389912f8b9e',NULL,'bob','link_local',NULL,'approved',NULL,'{}',1,'2026-12-29 06:59:41.046915','2026-12-29 06:59:41.046915');
CREATE TABLE channel_projects (
	channel_id VARCHAR(36) NOT NULL, 
	project_id VARCHAR(64) NOT NULL, 
	PRIMARY KEY (channel_id, project_id), 
	FOREIGN KEY(channel_id) REFERENCES channels (id) ON DELETE CASCADE
);
INSERT INTO "channel_projects" VALUES('1c578699-aca6-46d5-9a0d-3ad625d3108e','alice');
CREATE TABLE channel_tags (
	channel_id VARCHAR(36) NOT NULL, 
	tag VARCHAR(60) NOT NULL, 
	PRIMARY KEY (channel_id, tag), 
	FOREIGN KEY(channel_id) REFERENCES channels (id) ON DELETE CASCADE
);
INSERT INTO "channel_tags" VALUES('ceb58f04-6844-4771-bcfd-c5f291f27219','monitoring');
INSERT INTO "channel_tags" VALUES('ceb58f04-6844-4771-bcfd-c5f291f27219','Größe');
INSERT INTO "channel_tags" VALUES('5bd4d942-b90b-443a-8902-415446f4c34c','monitoring');
INSERT INTO "channel_tags" VALUES('5bd4d942-b90b-443a-8902-415446f4c34c','Größe');
CREATE TABLE channels (
	id VARCHAR(36) NOT NULL, 
	project_id VARCHAR(64) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	protocol VARCHAR(16) NOT NULL, 
	visibility VARCHAR(16) NOT NULL, 
	approval VARCHAR(16) NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	delegated BOOLEAN NOT NULL, 
	settings TEXT NOT NULL, 
	secrets TEXT, 
	revision BIGINT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "channels" VALUES('ceb58f04-6844-4771-bcfd-c5f291f27219','admin','web','http','public','auto',1,0,'{"ports":[8080],"backends":[{"host":"192.0.2.10","port":8000,"weight":3},{"host":"2001:db8::10","backup":true},{"host":"backend.example"}],"require":"instance","health_check":{"type":"http","path":"/up","interval":7},"http":{"allow":[{"methods":["GET"],"path_prefix":"/a","exact":true}],"host":"web.example:8443","max_body":1099511627776,"tls":{"ca_certificate":"-----BEGIN CERTIFICATE-----\nMIIBOTCB4KADAgECAhQLGvKM8RDz+46rSL4NeHahOS/CbDAKBggqhkjOPQQDAjAU\nMRIwEAYDVQQDDAlhdXRob3JpdHkwHhcNMjYxMjI4MDY1OTM0WhcNMjYxMjMwMDY1\nOTM0WjAUMRIwEAYDVQQDDAlhdXRob3JpdHkwWTATBgcqhkjOPQIBBggqhkjOPQMB\nBwNCAASh2qtlQby/jGWS0UPZF0j2qNkxcLkW/O3YlMRuGHVcFGiUg+fSjOblrpJC\n2ECECFkyV/eRBlS4zf+l6cmcoYkMoxAwDjAMBgNVHRMEBTADAQH/MAoGCCqGSM49\nBAMCA0gAMEUCIQCfK5MgIhSvJHZXme7D1YkbGEIGthmpXa/FDyg1+WwWEgIgD3y4\nXTPqAiTxL3a9kcwNbu+Rc5/mrO2YptGqU02S2Rc=\n-----END CERTIFICATE-----\n","server_name":"web.example","client_certificate":"-----BEGIN CERTIFICATE-----\nMIIBQTCB6KADAgECAhQ70KqHdai2Kd+cipAjlZtxTb1wXDAKBggqhkjOPQQDAjAU\nMRIwEAYDVQQDDAlhdXRob3JpdHkwHhcNMjYxMjI4MDY1OTM0WhcNMjYxMjMwMDY1\nOTM0WjAUMRIwEAYDVQQDDAl0ZXN0LW9ubHkwWTATBgcqhkjOPQIBBggqhkjOPQMB\nBwNCAAT8Lax+bxmTrf+pfAKGvL75II2VPb8dImLxpLGt+a2z/KMobJ8Egvu5dK0s\nmUmG/iBIN1anTMUr5YgnNpmHV/yGoxgwFjAUBgNVHREEDTALggl0ZXN0LW9ubHkw\nCgYIKoZIzj0EAwIDSAAwRQIhAPcCBDpudnUPT69cZ4heMSGZn4MorDwbJ8ChR7b5\nPtoQAiAEQuUGXvlA2GZOc3ksf1hHHb1IHkxN8M+pfVxd2usiZw==\n-----END CERTIFICATE-----\n"},"websocket":true,"keep_alive_after_body":true},"description":"Zoë''s \"naïve\" 日本語 🙂; DROP TABLE --","tags":["monitoring","Größe"]}','gAAAAABrM1pWnkPmTKM_svIvdgRkIEfvm6QOO3n3Kbr6h6PlgIgKmfqiJeQvtc2MAXWCpOetuZkj-gdTZvu3Mq3eCbGrJ4344_HoIM5_b1kzzTcFbAHKVP_bReEyRCO7gqWd-aXzf8LVvT97cRvMvJ-ZRO-O0_QnK8DYjOXnglkMdy35bGVkBeg_fZ8omKuY_i9gGiFU8hnMP8AzNQmNX6ck5B8R-UKGtorpFueI5QhZ-RgjILuDA4Yvk7lFnxLfuLaMssQD4L1HKZMp2GvglFQRSgGGsF_Tq5f90QLIZSoo99JFBd0BivAshhFWB7tvcM530MuKSboyuit4w3a6K44eBNzpfRQ0Wn0OxsK-v1X8Ohw28uwUMVD0aWqCLJc3wvY0dBUJZxm-f8DvnCkRbHT7mx88PrUE8V_uH3e6xz5TJolxSQ7NoP0BQkMAgibazlbE1WcJvX7T4GzNCZR3Z93_8yI8idmLz8hoZIe0qbwVDW1f2G007Q_eVotHaLd-WAwiD8ftj96sFf5Idjqjh1Np_zyLkjTwPGpqg1whDyAE6PS30OcUr3hfaDL3WopMlKdi7i2PUCBjg1AXPePRUXT1sO3sdYc1on_7G1mQaGhq8kFDjfNqzxFU8t3iDM31ouFXDT_ENLuP',1,'2026-12-29 06:59:34.300850','2026-12-29 06:59:34.300850');
INSERT INTO "channels" VALUES('dc13caf9-5298-4aab-b957-486c74e7d635','admin','stream','tcp','public','manual',1,0,'{"ports":[8081],"backends":[{"host":"192.0.2.10","port":8000,"weight":3},{"host":"2001:db8::10","backup":true},{"host":"backend.example"}],"balance":"source","require":"port","proxy_protocol":true,"source_address":"stable","idle_timeout":0,"limits":{"connections_per_guest":11,"connections_per_network":12,"rate_per_guest":13,"bytes_per_second_per_guest":1099511627776},"health_check":{"type":"tcp"}}',NULL,1,'2026-12-29 06:59:34.341021','2026-12-29 06:59:34.341021');
INSERT INTO "channels" VALUES('1c578699-aca6-46d5-9a0d-3ad625d3108e','admin','datagrams','udp','shared','auto',1,0,'{"ports":[8082],"backends":[{"host":"192.0.2.10","port":8000,"weight":3}],"require":"network"}',NULL,1,'2026-12-29 06:59:34.374535','2026-12-29 06:59:34.374535');
INSERT INTO "channels" VALUES('5322dd88-e03c-4cc1-8495-853c33846f45','admin','both','tcp_udp','public','auto',1,0,'{"ports":[8083],"backends":[{"host":"192.0.2.10","port":8000,"weight":3}]}',NULL,1,'2026-12-29 06:59:34.431092','2026-12-29 06:59:34.431092');
INSERT INTO "channels" VALUES('1fdef118-a289-4157-aee9-3e3f75ab8262','admin','disabled','tcp','public','auto',0,0,'{"ports":[8084],"backends":[{"host":"192.0.2.10","port":8000,"weight":3}]}',NULL,1,'2026-12-29 06:59:34.482530','2026-12-29 06:59:34.482530');
INSERT INTO "channels" VALUES('c8e2a4da-9b03-4355-8c80-4eade4c639f5','admin','agent','rpc','public','auto',1,0,'{"ports":[8085],"rpc":{"bus":"main","exchange":"dbaas","topic":"guestagent.{alias}","casts":["prepare"],"calls":["describe"],"guest_casts":{"conductor":["heartbeat"]},"context_keys":["request_id"]}}',NULL,1,'2026-12-29 06:59:34.510857','2026-12-29 06:59:34.510857');
INSERT INTO "channels" VALUES('f5a596b8-c794-4ec4-a5fd-75986384f155','alice','both','tcp_udp','private','auto',1,1,'{"ports":[8093],"backends":[{"host":"192.0.2.10","port":8000,"weight":3}]}',NULL,1,'2026-12-29 06:59:34.598337','2026-12-29 06:59:34.598337');
INSERT INTO "channels" VALUES('5bd4d942-b90b-443a-8902-415446f4c34c','admin','web','http','public','auto',1,0,'{"ports":[8100],"backends":[{"host":"192.0.2.10","port":8000,"weight":3},{"host":"2001:db8::10","backup":true},{"host":"backend.example"}],"require":"instance","health_check":{"type":"http","path":"/up","interval":7},"http":{"allow":[{"methods":["GET"],"path_prefix":"/a","exact":true}],"host":"web.example:8443","max_body":1099511627776,"tls":{"ca_certificate":"-----BEGIN CERTIFICATE-----\nMIIBOTCB4KADAgECAhR/wfGs8Tajf+Qdcx71SMUZJICgGTAKBggqhkjOPQQDAjAU\nMRIwEAYDVQQDDAlhdXRob3JpdHkwHhcNMjYxMjI4MDY1OTQwWhcNMjYxMjMwMDY1\nOTQwWjAUMRIwEAYDVQQDDAlhdXRob3JpdHkwWTATBgcqhkjOPQIBBggqhkjOPQMB\nBwNCAARPhqFCat4/Pyi2rZbFJf9vxysNCVoAuengzYKVUo2EwBGtYuKd5+XBC2yh\nidJ05N8cl3zJxzlHwLVzQhMnswNgoxAwDjAMBgNVHRMEBTADAQH/MAoGCCqGSM49\nBAMCA0gAMEUCICvy2gjQX2+o2as3hPuKbXd0m+yNXpSIgXk8kP+uwKM2AiEA1SLH\ntzEnGsai8uP+49xXtgP7KDct7hMyG2r0ypMYVd4=\n-----END CERTIFICATE-----\n","server_name":"web.example","client_certificate":"-----BEGIN CERTIFICATE-----\nMIIBQjCB6KADAgECAhQbNCrxBGt6os/D4ky8VpYnWjyDPjAKBggqhkjOPQQDAjAU\nMRIwEAYDVQQDDAlhdXRob3JpdHkwHhcNMjYxMjI4MDY1OTQwWhcNMjYxMjMwMDY1\nOTQwWjAUMRIwEAYDVQQDDAl0ZXN0LW9ubHkwWTATBgcqhkjOPQIBBggqhkjOPQMB\nBwNCAARF2m+ma/3s1HxqOGggAJhD4CW/95Unj95l/t4/xp9NBSw9+6gEwYdvdVHZ\ndLI36Z41p81+075tc9cMjmo4Om/MoxgwFjAUBgNVHREEDTALggl0ZXN0LW9ubHkw\nCgYIKoZIzj0EAwIDSQAwRgIhAM3VzYq/WPuCS/dO1QpA0STc+xijMvPjUnEOiSPi\nvGuQAiEAws872JY1Ag5PZxOC1QBhBC31rrCHTZm+9gzIRDbc9TU=\n-----END CERTIFICATE-----\n"},"websocket":true,"keep_alive_after_body":true},"description":"Zoë''s \"naïve\" 日本語 🙂; DROP TABLE --","tags":["monitoring","Größe"]}','gAAAAABrM1pcpG4OHuMuo4NEq07sELw9Q_N9hDO8CVnMOPtrsnImXgKf543o0OTaE4wKWziA4YNgrDY_zE_qB55488ZI_i39AajBoKMZGUfpNTJqyXDcuaXPeEyP6284hrbHWnXGJUzsLyIY6pehg_Upia3Otpc--0oQP8s4k2Se1VnNU2aIx2p3HuKkjgdaITd0_eSafWr90AvDHlxxnlaM_l0U7otnpEP8zUKU_NVifDnKn9-SFBv8lO-9Y5RBJB42ryyIZiEzYkCWAEGgBZHoghTROwfVQrezm-MaYBQ7rcWGeYwML21ZUUs9rhGXsbK_iEnOoKCsBn4jee1Y3V8Nq30DdjCYtv9BZ89vProtS9F7z6U2Q6sPv1yNtg7dfQ7FEcOuNuuqJPZ9xaTRPVFXwDQphXGG3UdV9Ds7neL46sd_DxCaG17cgPOuTvGU2f2Hn_HzbopZL0DaPv3sX7RE5W5ztj8EGqOiIgB1fHRRZWfLqOqrJ2tCOo1ErtRaQYoubBEEjotsZEx1IF5rP6isVD4l7iyMbZFOd_eueLKfoli61dwfg8GkHp66heb3GTHE1LlpcobIzJTCpMjEy424OaPcHNSIoxBttO8_GQc5RGJL937nrcsXqW1KNs64cy3cpgyLPuaB',1,'2026-12-29 06:59:40.911230','2026-12-29 06:59:40.911230');
CREATE TABLE claims (
	network_id VARCHAR(36) NOT NULL, 
	transport VARCHAR(3) NOT NULL, 
	port INTEGER NOT NULL, 
	binding_id VARCHAR(36) NOT NULL, 
	PRIMARY KEY (network_id, transport, port), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE, 
	FOREIGN KEY(binding_id) REFERENCES bindings (id) ON DELETE CASCADE
);
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','tcp',8080,'29610ef6-fff7-4243-bb69-6ae9b984d7dd');
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','tcp',8081,'1dc28a64-f3f7-4445-b14e-8ffd0fe0af50');
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','tcp',8084,'b9d4ed75-5577-4675-8965-ab228def04ee');
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','tcp',8093,'5a9b72de-00f2-416e-b9a9-3f24a723ac87');
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','udp',8093,'5a9b72de-00f2-416e-b9a9-3f24a723ac87');
INSERT INTO "claims" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','tcp',8081,'9c7890c0-1a3f-4711-86d3-336b87c87a9f');
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','tcp',8083,'be9a44fd-06ad-4d14-8666-6373d0aeb245');
INSERT INTO "claims" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','udp',8083,'be9a44fd-06ad-4d14-8666-6373d0aeb245');
INSERT INTO "claims" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','udp',8083,'acbf810d-7e6b-4b80-b2ae-cde6c2e0347e');
INSERT INTO "claims" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','tcp',8083,'acbf810d-7e6b-4b80-b2ae-cde6c2e0347e');
INSERT INTO "claims" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','tcp',8080,'02311b19-fde5-46e5-aa16-6531e4f4d0ff');
INSERT INTO "claims" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','tcp',8100,'4592bd5f-c3e7-4606-b319-b61336c9b91c');
CREATE TABLE intent_lock (
	id INTEGER NOT NULL, 
	turn BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "intent_lock" VALUES(1,45);
CREATE TABLE leases (
	name VARCHAR(64) NOT NULL, 
	holder VARCHAR(300) NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "leases" VALUES('conductor','controller 37fe55d5ea2b42eaa099f3f371103caa',1.79852759491255593301e+09);
CREATE TABLE network_anchors (
	network_id VARCHAR(36) NOT NULL, 
	anchor VARCHAR(300) NOT NULL, 
	PRIMARY KEY (network_id, anchor), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE
);
INSERT INTO "network_anchors" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','namespace:ovnmeta-644559db-79f2-4b1e-aac7-049f69125e9e');
INSERT INTO "network_anchors" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','namespace:qdhcp-644559db-79f2-4b1e-aac7-049f69125e9e');
INSERT INTO "network_anchors" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','namespace:qdhcp-9c077e66-b10a-4255-a3a5-a389912f8b9e');
INSERT INTO "network_anchors" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','namespace:ovnmeta-9c077e66-b10a-4255-a3a5-a389912f8b9e');
INSERT INTO "network_anchors" VALUES('4bd26c19-8a3a-49af-b52b-f04b39c7ffa8','namespace:ovnmeta-4bd26c19-8a3a-49af-b52b-f04b39c7ffa8');
INSERT INTO "network_anchors" VALUES('4bd26c19-8a3a-49af-b52b-f04b39c7ffa8','namespace:qdhcp-4bd26c19-8a3a-49af-b52b-f04b39c7ffa8');
INSERT INTO "network_anchors" VALUES('00000000-0000-4000-8000-000000000001','server:00000000-0000-4000-8000-000000000001');
INSERT INTO "network_anchors" VALUES('00000000-0000-4000-8000-000000000001','server:*');
CREATE TABLE network_documents (
	network_id VARCHAR(36) NOT NULL, 
	inventory TEXT NOT NULL, 
	"plan" TEXT NOT NULL, 
	PRIMARY KEY (network_id), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE
);
INSERT INTO "network_documents" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','{"id":"644559db-79f2-4b1e-aac7-049f69125e9e","name":"blue","project_id":"alice","tags":["blue-tag"],"mtu":1442,"subnets":[{"id":"644559db-79f2-4b1e-aac7-049f69125e9e","cidr":"10.0.0.0/24","gateway_ip":"10.0.0.1"}],"ports":[{"id":"020d8369-bc30-4162-bd38-2b88c59752dc","project_id":"alice","fixed_ips":["10.0.0.13"],"mac_address":"fa:16:3e:00:00:0d","address_pairs":[{"cidr":"10.9.0.0/24"}],"instance_id":"00000000-0000-4000-8000-000000000001"}],"anchors":["namespace:ovnmeta-644559db-79f2-4b1e-aac7-049f69125e9e","namespace:qdhcp-644559db-79f2-4b1e-aac7-049f69125e9e"],"hosts":["node1"],"obstacle":"guests cannot reach the link-local address, because Neutron''s metadata service is off on the network; bind in port mode"}','{"id":"644559db-79f2-4b1e-aac7-049f69125e9e","revision":0,"cidrs":["10.0.0.0/24"],"callers":[{"prefix":"10.0.0.13/32","project_id":"alice","port_id":"020d8369-bc30-4162-bd38-2b88c59752dc","instance_id":"00000000-0000-4000-8000-000000000001","macs":["fa:16:3e:00:00:0d"]},{"prefix":"10.9.0.0/24","project_id":"alice","port_id":"020d8369-bc30-4162-bd38-2b88c59752dc","instance_id":"00000000-0000-4000-8000-000000000001","macs":["fa:16:3e:00:00:0d"]},{"prefix":"fe80::f816:3eff:fe00:d/128","project_id":"alice","port_id":"020d8369-bc30-4162-bd38-2b88c59752dc","instance_id":"00000000-0000-4000-8000-000000000001","macs":["fa:16:3e:00:00:0d"]}]}');
INSERT INTO "network_documents" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','{"id":"9c077e66-b10a-4255-a3a5-a389912f8b9e","name":"red","project_id":"bob","tags":["red-tag"],"mtu":1442,"subnets":[{"id":"9c077e66-b10a-4255-a3a5-a389912f8b9e","cidr":"10.0.0.0/24","gateway_ip":"10.0.0.1"}],"anchors":["namespace:ovnmeta-9c077e66-b10a-4255-a3a5-a389912f8b9e","namespace:qdhcp-9c077e66-b10a-4255-a3a5-a389912f8b9e"]}','{"id":"9c077e66-b10a-4255-a3a5-a389912f8b9e","revision":0,"cidrs":["10.0.0.0/24"]}');
INSERT INTO "network_documents" VALUES('4bd26c19-8a3a-49af-b52b-f04b39c7ffa8','{"id":"4bd26c19-8a3a-49af-b52b-f04b39c7ffa8","name":"spare","project_id":"alice","tags":["spare-tag"],"mtu":1442,"subnets":[{"id":"4bd26c19-8a3a-49af-b52b-f04b39c7ffa8","cidr":"10.0.0.0/24","gateway_ip":"10.0.0.1"}],"anchors":["namespace:ovnmeta-4bd26c19-8a3a-49af-b52b-f04b39c7ffa8","namespace:qdhcp-4bd26c19-8a3a-49af-b52b-f04b39c7ffa8"]}','{"id":"4bd26c19-8a3a-49af-b52b-f04b39c7ffa8","revision":0,"cidrs":["10.0.0.0/24"]}');
CREATE TABLE network_hosts (
	network_id VARCHAR(36) NOT NULL, 
	host VARCHAR(255) NOT NULL, 
	idle BOOLEAN NOT NULL, 
	PRIMARY KEY (network_id, host), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE
);
INSERT INTO "network_hosts" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','node1',0);
CREATE TABLE network_servers (
	network_id VARCHAR(36) NOT NULL, 
	server_id VARCHAR(36) NOT NULL, 
	project_id VARCHAR(64) NOT NULL, 
	PRIMARY KEY (network_id, server_id), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE
);
INSERT INTO "network_servers" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','00000000-0000-4000-8000-000000000001','alice');
CREATE TABLE network_tags (
	network_id VARCHAR(36) NOT NULL, 
	position INTEGER NOT NULL, 
	tag VARCHAR(255) NOT NULL, 
	PRIMARY KEY (network_id, position), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE
);
INSERT INTO "network_tags" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e',0,'blue-tag');
INSERT INTO "network_tags" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e',0,'red-tag');
INSERT INTO "network_tags" VALUES('4bd26c19-8a3a-49af-b52b-f04b39c7ffa8',0,'spare-tag');
CREATE TABLE networks (
	id VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	project_id VARCHAR(64) NOT NULL, 
	shared BOOLEAN NOT NULL, 
	external BOOLEAN NOT NULL, 
	is_server BOOLEAN NOT NULL, 
	obstacle TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	read_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "networks" VALUES('644559db-79f2-4b1e-aac7-049f69125e9e','blue','alice',0,0,0,'guests cannot reach the link-local address, because Neutron''s metadata service is off on the network; bind in port mode',1798527581288181,'f4900571bfb5cfeaf4ae9b9450d081396bb25c84cdb80d797ca618ed2f8649a4',1.79852758089927148819e+09);
INSERT INTO "networks" VALUES('9c077e66-b10a-4255-a3a5-a389912f8b9e','red','bob',0,0,0,'',1798527581110002,'1dd72413a98c02636026f8ce910ff40e5005b1c1ef3d282d5edd91be6a36aa6e',1.79852758097265434267e+09);
INSERT INTO "networks" VALUES('4bd26c19-8a3a-49af-b52b-f04b39c7ffa8','spare','alice',0,0,0,'',1798527576393135,'c7af7b93862da00a5c75955e9f2c821f41652e4e7ed0a8637f2554f0c5ca9df1',1.79852758089927148819e+09);
INSERT INTO "networks" VALUES('00000000-0000-4000-8000-000000000001','','alice',0,0,1,'',1798527575788462,'',0.0);
CREATE TABLE opt_outs (
	network_id VARCHAR(36) NOT NULL, 
	channel_id VARCHAR(36) NOT NULL, 
	PRIMARY KEY (network_id, channel_id), 
	FOREIGN KEY(network_id) REFERENCES networks (id) ON DELETE CASCADE, 
	FOREIGN KEY(channel_id) REFERENCES channels (id) ON DELETE CASCADE
);
INSERT INTO "opt_outs" VALUES('4bd26c19-8a3a-49af-b52b-f04b39c7ffa8','5322dd88-e03c-4cc1-8495-853c33846f45');
CREATE TABLE placements (
	binding_id VARCHAR(36) NOT NULL, 
	network_id VARCHAR(36) NOT NULL, 
	host VARCHAR(255), 
	port TEXT, 
	fault TEXT NOT NULL, 
	lost BOOLEAN NOT NULL, 
	PRIMARY KEY (binding_id)
);
INSERT INTO "placements" VALUES('60a5b73b-ba24-44ec-97da-648c441a77b4','644559db-79f2-4b1e-aac7-049f69125e9e','gateway1','{"id":"817a2d8e-e1e8-49c7-9dee-7ffd4b64673f","mac_address":"fa:16:3e:00:00:0e","addresses":["10.0.0.200/24"],"gateways":["10.0.0.1"],"mtu":1442}','',0);
CREATE TABLE quotas (
	project_id VARCHAR(64) NOT NULL, 
	channels INTEGER, 
	bindings INTEGER, 
	backend_cidrs TEXT NOT NULL, 
	PRIMARY KEY (project_id)
);
INSERT INTO "quotas" VALUES('alice',3,-1,'["192.0.2.0/24"]');
CREATE TABLE rules (
	id VARCHAR(36) NOT NULL, 
	channel_id VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	mandatory BOOLEAN NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	settings TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(channel_id) REFERENCES channels (id) ON DELETE CASCADE
);
INSERT INTO "rules" VALUES('6cc4c478-aef6-4dea-9293-1c36d1551cd0','5322dd88-e03c-4cc1-8495-853c33846f45','Zoë''s "naïve" 日本語 🙂; DROP TABLE --',0,1,'{"description":"Everywhere","all_networks":true}',1,'2026-12-29 06:59:35.988241','2026-12-29 06:59:35.988241');
INSERT INTO "rules" VALUES('fc5d3169-d95f-4049-9372-6e9fd49e1829','ceb58f04-6844-4771-bcfd-c5f291f27219','',1,1,'{"project_ids":["bob"],"network_tags":["red-tag"],"network_ids":["9c077e66-b10a-4255-a3a5-a389912f8b9e"]}',1,'2026-12-29 06:59:36.074968','2026-12-29 06:59:36.074968');
CREATE INDEX ix_networks_project_id ON networks (project_id);
CREATE INDEX ix_networks_name ON networks (name);
CREATE INDEX ix_network_tags_tag ON network_tags (tag);
CREATE INDEX ix_network_anchors_anchor ON network_anchors (anchor);
CREATE INDEX ix_network_servers_server_id ON network_servers (server_id);
CREATE INDEX ix_agent_anchors_anchor ON agent_anchors (anchor);
CREATE INDEX ix_binding_reports_binding_id ON binding_reports (binding_id);
CREATE INDEX ix_placements_host ON placements (host);
CREATE INDEX ix_placements_network_id ON placements (network_id);
CREATE INDEX ix_channels_project_id ON channels (project_id);
CREATE INDEX ix_channels_page ON channels (created_at, id);
CREATE INDEX ix_channels_name ON channels (name);
CREATE INDEX ix_channel_tags_tag ON channel_tags (tag);
CREATE INDEX ix_channel_projects_project_id ON channel_projects (project_id);
CREATE INDEX ix_rules_channel_id ON rules (channel_id);
CREATE INDEX ix_bindings_page ON bindings (created_at, id);
CREATE INDEX ix_bindings_project_page ON bindings (project_id, created_at, id);
CREATE INDEX ix_bindings_server_id ON bindings (server_id);
CREATE INDEX ix_bindings_channel_page ON bindings (channel_id, created_at, id);
CREATE INDEX ix_bindings_mode ON bindings (mode);
CREATE INDEX ix_bindings_rule_page ON bindings (rule_id, created_at, id);
CREATE INDEX ix_claims_binding_id ON claims (binding_id);
CREATE INDEX ix_opt_outs_channel_id ON opt_outs (channel_id);
COMMIT;
